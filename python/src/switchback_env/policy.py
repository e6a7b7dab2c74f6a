"""Your own policy, and what it did as data."""

import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol, TypedDict

from .client import Episode, Move, Observation

Action = int | list[dict[str, str]]


class Policy(Protocol):
    def choose(self, observation: Observation) -> Action:
        """The number of one of its actions, or edits of your own."""


class Step(TypedDict):
    observation: Observation
    action: Move | list[dict[str, str]]
    outcome: str
    reward: float
    parts: dict[str, float]
    terminated: bool


def rollout(episode: Episode, policy: Policy, max_steps: int = 50) -> list[Step]:
    """Plays on from where the episode is."""
    steps: list[Step] = []
    while len(steps) < max_steps and episode.observation["actions"]:
        seen, action = episode.observation, policy.choose(episode.observation)
        turn = episode.edit(*action) if isinstance(action, list) else episode.step(action)
        steps.append(
            Step(
                observation=seen,
                action=action if isinstance(action, list) else seen["actions"][action],
                outcome=turn["outcome"],
                reward=turn["reward"],
                parts=turn["parts"],
                terminated=turn["terminated"],
            )
        )
    return steps


def preferences(trajectories: Iterable[list[Step]]) -> Iterator[dict[str, Any]]:
    """Pairs of different actions from one state, of which the judge later paid more for `chosen`."""
    siblings: dict[str, dict[str, list[float]]] = {}
    seen: dict[str, Observation] = {}
    for steps in trajectories:
        for step in steps:
            key, action = json.dumps(step["observation"]), json.dumps(step["action"])
            seen[key] = step["observation"]
            siblings.setdefault(key, {}).setdefault(action, []).append(steps[-1]["parts"]["verdict"])
    for key, actions in siblings.items():
        means = {action: sum(paid) / len(paid) for action, paid in actions.items()}
        for chosen, rejected in itertools.permutations(means, 2):
            if (margin := means[chosen] - means[rejected]) > 0:
                pair = {"chosen": json.loads(chosen), "rejected": json.loads(rejected)}
                yield {"observation": seen[key], **pair, "margin": margin}


def write_jsonl(path: str | Path, rows: Iterable[object]) -> None:
    with open(path, "w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
