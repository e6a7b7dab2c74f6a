"""The Gymnasium form."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from .client import Episode, Task

ACTIONS = 128
KINDS = ("submit", "goto", "merge", "run", "rewrite", "rename", "inspect", "definitions", "references", "apply")
ILLEGAL = {"step": -0.01, "penalty": -0.1, "verdict": 0.0}
LARGEST = 1000.0

Arrays = dict[str, NDArray[Any]]


class RepairEnv(gymnasium.Env[Arrays, np.int64]):
    """Each reset draws one of the tasks, which stay the caller's to close.

    An observation has the `action_mask`; for each action, `features`, which are its kind as one of `KINDS` and then its
    score; and how many tests are `failing`. `episode.observation` has the texts.
    """

    def __init__(self, tasks: Task | Sequence[Task], max_steps: int = 50) -> None:
        self.tasks, self.max_steps = [tasks] if isinstance(tasks, Task) else list(tasks), max_steps
        self.action_space = spaces.Discrete(ACTIONS)
        self.observation_space: spaces.Space[Any] = spaces.Dict(
            action_mask=spaces.MultiBinary(ACTIONS),
            features=spaces.Box(-LARGEST, LARGEST, (ACTIONS, len(KINDS) + 1), np.float32),
            failing=spaces.Box(0, LARGEST, (1,), np.float32),
        )
        self.episode: Episode | None = None
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Arrays, dict[str, Any]]:
        super().reset(seed=seed)
        self.close()
        self.episode, self._steps = self.tasks[self.np_random.integers(len(self.tasks))].reset(), 0
        return self._arrays(), {}

    def step(self, action: np.int64) -> tuple[Arrays, float, bool, bool, dict[str, Any]]:
        """An action outside the mask changes nothing, and is penalised."""
        episode, self._steps = self._episode(), self._steps + 1
        parts, is_over, outcome, mended = ILLEGAL, False, "illegal", 0
        if 0 <= action < len(episode.observation["actions"]):
            turn = episode.step(int(action))
            parts, is_over, outcome, mended = turn["parts"], turn["terminated"], turn["outcome"], turn["mended"]
        is_cut = self._steps >= self.max_steps and not is_over
        return self._arrays(), sum(parts.values()), is_over, is_cut, {"outcome": outcome, "mended": mended, **parts}

    def action_masks(self) -> NDArray[np.bool_]:
        return np.arange(ACTIONS) < len(self._episode().observation["actions"])

    def close(self) -> None:
        if self.episode is not None and self.episode.task.process.returncode is None:
            self.episode.close()
        self.episode = None

    def _episode(self) -> Episode:
        if self.episode is None:
            raise gymnasium.error.ResetNeeded("call reset() first")
        return self.episode

    def _arrays(self) -> Arrays:
        seen, features = self._episode().observation, np.zeros((ACTIONS, len(KINDS) + 1), np.float32)
        rows = np.arange(len(seen["actions"]))
        features[rows, [KINDS.index(it["kind"]) for it in seen["actions"]]] = 1
        features[rows, -1] = np.clip([it["score"] for it in seen["actions"]], -LARGEST, LARGEST)
        failing = np.array([len(seen["failing"])], np.float32)
        return {"action_mask": self.action_masks().astype(np.int8), "features": features, "failing": failing}


def vector_env(tasks: Task | Sequence[Task], count: int, max_steps: int = 50) -> gymnasium.vector.SyncVectorEnv:
    """The environments share the tasks' processes, and step in turn."""
    return gymnasium.vector.SyncVectorEnv([partial(RepairEnv, tasks, max_steps)] * count)
