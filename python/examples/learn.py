"""A linear policy learns by trial, in the vector environment, and meets tasks that it has not seen."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from switchback_env import RepairEnv, Task, vector_env
from switchback_env.gym import KINDS

# A body with a bug, and the right one. The last three are kept for the test.
BUGS = [
    ("a - b", "a + b"),
    ("a + b", "a * b"),
    ("min(a, b)", "max(a, b)"),
    ("a > b", "a < b"),
    ("a * b", "a - b"),
    ("b - a", "a - b"),
    ("max(a, b)", "min(a, b)"),
]
STEPS, PLAYERS, ROUNDS, TRIALS = 12, 16, 6, 30
Array = NDArray[Any]


def make(folder: Path, wrong: str, right: str) -> Task:
    folder.mkdir()
    (folder / "calc.py").write_text(f"def f(a, b):\n    return {wrong}\n")
    claims = "".join(
        f"    assert f({a}, {b}) == {eval(right, {'a': a, 'b': b})}\n" for a, b in [(7, 3), (4, 9), (5, 5)]
    )
    (folder / "test_calc.py").write_text(f"from calc import f\n\n\ndef test_f():\n{claims}")
    return Task(folder)


def traits(features: Array) -> Array:
    """For each kind, that the action is of it, and its score if it is."""
    kinds = features[..., :-1]
    return np.concatenate([kinds, kinds * features[..., -1:]], axis=-1)


def chances(weights: Array, features: Array, mask: Array) -> Array:
    """No policy here, the random one included, spends a run of the whole suite on a state that mends nothing."""
    is_slow = features[:, [KINDS.index("submit"), KINDS.index("run")]].any(axis=1) & (features[:, -1] <= 0)
    logits = np.where(mask.astype(bool) & ~is_slow, traits(features) @ weights, -1e9)
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def train(tasks: list[Task], random: np.random.Generator) -> Array:
    """The cross-entropy method: try weights around the best so far, and keep the mean of the better ones."""
    envs, mean = vector_env(tasks, PLAYERS, STEPS), np.zeros(20)
    for round in range(ROUNDS):
        weights = mean + 5 * random.standard_normal((PLAYERS, 20))
        seen, _ = envs.reset(seed=[round] * PLAYERS)
        earned, came_close, is_playing = np.zeros(PLAYERS), np.zeros(PLAYERS, bool), np.ones(PLAYERS, bool)
        while is_playing.any():
            odds = [chances(*it) for it in zip(weights, seen["features"], seen["action_mask"], strict=True)]
            # Those that have finished wait, with an action that does nothing.
            actions = np.where(is_playing, [random.choice(len(it), p=it) for it in odds], len(odds[0]) - 1)
            seen, rewards, ended, cut, info = envs.step(actions)
            came_close |= is_playing & (info.get("mended", 0) > 0)
            earned += rewards * is_playing
            is_playing &= ~(ended | cut)
        # The judge pays too seldom to start from, so a test that turned green counts a little.
        fitness = earned + 0.3 * came_close
        best = [it for it in np.argsort(-fitness)[: PLAYERS // 4] if fitness[it] > 0]
        mean = weights[best].mean(axis=0) if best else mean
    envs.close()
    return mean


def solved(weights: Array, tasks: list[Task], random: np.random.Generator) -> int:
    env, count = RepairEnv(tasks, STEPS), 0
    for trial in range(TRIALS):
        (seen, _), is_over = env.reset(seed=trial), False
        while not is_over:
            odds = chances(weights, seen["features"], seen["action_mask"])
            seen, _, ended, cut, info = env.step(np.int64(random.choice(len(odds), p=odds)))
            is_over, count = ended or cut, count + (info["verdict"] == 1)
    env.close()
    return count


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work, ExitStack() as stack:
        tasks = [stack.enter_context(make(Path(work, f"task{at}"), *bug)) for at, bug in enumerate(BUGS)]
        random = np.random.default_rng(0)
        learned, unlearned = (solved(it, tasks[-3:], random) for it in (train(tasks[:-3], random), np.zeros(20)))
        print(f"of {TRIALS} episodes on unseen tasks, the learned policy solved {learned} and a random one {unlearned}")
