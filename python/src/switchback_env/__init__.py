"""A repository with failing tests as an environment. Start at `Task`. It needs the `switchback` program."""

from .client import Episode, Move, Observation, SwitchbackError, Task, Turn
from .codeact import CodeAct
from .gym import RepairEnv, vector_env
from .policy import Policy, Step, preferences, rollout, write_jsonl

__all__ = [
    "CodeAct",
    "Episode",
    "Move",
    "Observation",
    "Policy",
    "RepairEnv",
    "Step",
    "SwitchbackError",
    "Task",
    "Turn",
    "preferences",
    "rollout",
    "vector_env",
    "write_jsonl",
]
