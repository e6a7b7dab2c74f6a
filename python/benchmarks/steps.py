"""What Python adds to a step, and what 100,000 steps over 32 environments leave behind."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from switchback_env import Task, vector_env
from switchback_env.gym import KINDS

STEPS, ENVIRONMENTS, REPORTS = 100_000, 32, 5
# How likely each action of a kind is, where any other has 1. These run tests, and there are over 100 to `apply`.
WEIGHTS = np.array([{"apply": 0.002, "merge": 0.05, "submit": 0.0003, "run": 0.0003}.get(it, 1) for it in KINDS])


def overhead(task: Task) -> None:
    with task.reset() as episode:
        kinds = [it["kind"] for it in episode.observation["actions"]]
        episode.step(kinds.index("rewrite"))
        inspect = [it["kind"] for it in episode.observation["actions"]].index("inspect")
        inside, added = [], []
        for _ in range(2000):
            began = time.perf_counter()
            inside.append(episode.step(inspect)["seconds"])
            added.append(time.perf_counter() - began - inside[-1])
        within, median, high = (
            statistics.median(inside),
            statistics.median(added),
            statistics.quantiles(added, n=20)[-1],
        )
        print(
            f"with {len(episode.observation['actions'])} actions, a step takes {within * 1e3:.2f} ms in the process;",
            f"Python adds {median * 1e3:.2f} ms (95th percentile {high * 1e3:.2f})",
        )


def held(pid: int | str) -> str:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return f"{pages * os.sysconf('SC_PAGESIZE') / 2**20:.1f} MiB, {len(os.listdir(f'/proc/{pid}/fd'))} descriptors"


def leaks(task: Task, home: str) -> None:
    envs, random, began = vector_env(task, ENVIRONMENTS), np.random.default_rng(0), time.perf_counter()
    (seen, _), taken = envs.reset(seed=0), np.zeros(len(KINDS))
    for report in range(1, REPORTS + 1):
        steps = 0
        while steps < STEPS / REPORTS:
            # An environment whose episode is over takes this turn to reset.
            steps += int(seen["action_mask"].any(axis=1).sum())
            odds = (seen["features"][..., :-1] @ WEIGHTS).cumsum(axis=1)
            actions = (odds < random.random((ENVIRONMENTS, 1)) * odds[:, -1:]).sum(axis=1)
            taken += seen["features"][np.arange(ENVIRONMENTS), actions, :-1].sum(axis=0)
            seen, *_ = envs.step(actions)
        disk = subprocess.run(["du", "-sk", home], capture_output=True, text=True, check=False).stdout.split()[0]
        print(
            f"{report * STEPS // REPORTS:7} steps {time.perf_counter() - began:5.0f} s",
            f"server {held(task.process.pid)}; client {held('self')}; disk {disk} KiB",
            flush=True,
        )
    print(dict(zip(KINDS, taken.astype(int).tolist(), strict=True)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as project, tempfile.TemporaryDirectory() as home:
        os.environ["SWITCHBACK_HOME"] = home
        Path(project, "calc.py").write_text("def add(a, b):\n    return a - b\n")
        Path(project, "test_calc.py").write_text("from calc import add\n\ndef test_add():\n    assert add(2, 3) == 5\n")
        with Task(project) as task:
            overhead(task)
            leaks(task, home)
