"""A policy as a class, and its trajectories as JSON Lines. Usage: own_policy.py REPOSITORY OUT_FOLDER"""

import sys
from pathlib import Path

from switchback_env import Observation, Task, preferences, rollout, write_jsonl


class Greedy:
    """Submits a state that mends enough tests; else tries the smallest proposal; else asks for more."""

    def __init__(self, enough: int) -> None:
        self.enough = enough

    def choose(self, observation: Observation) -> int:
        actions = observation["actions"]
        if actions[0]["score"] >= self.enough:
            return 0
        kinds = [it["kind"] for it in actions]
        return next((kinds.index(it) for it in ("apply", "rewrite") if it in kinds), 0)


if __name__ == "__main__":
    with Task(sys.argv[1]) as task, task.reset() as start:
        red = len(start.observation["failing"])
        played = [rollout(start.fork(), Greedy(enough), 200) for enough in (red, 0)]
    write_jsonl(Path(sys.argv[2], "trajectories.jsonl"), played)
    write_jsonl(Path(sys.argv[2], "pairs.jsonl"), preferences(played))
    print([steps[-1]["outcome"] for steps in played])
