"""`switchback serve env` as objects."""

import json
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NotRequired, Self, TypedDict


class SwitchbackError(Exception):
    """A request was refused, or switchback could not run. The message names the cause."""


class Move(TypedDict):
    kind: str
    target: str
    label: NotRequired[str]
    score: float


class Observation(TypedDict):
    state: str
    failing: list[dict[str, str]]
    diff: str
    actions: list[Move]


class Turn(TypedDict):
    """What a step did. docs/env.schema.json describes each field."""

    observation: Observation
    outcome: str
    made: str | None
    mended: int
    reward: float
    parts: dict[str, float]
    terminated: bool
    seconds: float


def program() -> str:
    """`$SWITCHBACK`, or the one on the path."""
    found = shutil.which(os.environ.get("SWITCHBACK", "switchback"))
    if found is None:
        raise SwitchbackError("cannot find the switchback program; install it, or set SWITCHBACK to its path")
    return os.path.abspath(found)


class Task:
    """One repository whose tests are red, as it is on disk now. Its files are never written."""

    def __init__(
        self, path: str | Path, *, text: str = "", hidden: Sequence[str] = (), command: Sequence[str] = ()
    ) -> None:
        self.path = Path(path).resolve()
        words = [program(), "-C", str(self.path), "serve", "env", f"--text={text}", *(f"--hide={it}" for it in hidden)]
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115 - it lives until close()
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([*words, "--", *command], stdin=pipe, stdout=pipe, stderr=self._errors)
        self._lock, self._serial = threading.Lock(), 0

    def call(self, method: str, **params: Any) -> Any:
        """Threads take turns. For steps side by side, give each thread a task of its own."""
        assert self.process.stdin is not None and self.process.stdout is not None
        with self._lock:
            if self._errors.closed:
                raise SwitchbackError("the task is closed")
            self._serial += 1
            request = {"jsonrpc": "2.0", "id": self._serial, "method": method, "params": params}
            try:
                self.process.stdin.write(json.dumps(request).encode() + b"\n")
                self.process.stdin.flush()
            except BrokenPipeError:
                pass
            # An interrupted call leaves its answer behind.
            for answer in map(json.loads, self.process.stdout):
                if answer["id"] in (self._serial, None):
                    if "error" in answer:
                        raise SwitchbackError(answer["error"]["message"])
                    return answer["result"]
            self._errors.seek(0)
            raise SwitchbackError(self._errors.read().strip() or "switchback ended")

    def reset(self) -> "Episode":
        return Episode(self, self.call("reset"))

    def close(self) -> None:
        if not self._errors.closed:
            self.process.communicate()
            self._errors.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Episode:
    """`observation` is always the latest."""

    def __init__(self, task: Task, turn: Any) -> None:
        self.task = task
        self.id: int = turn["episode"]
        self.observation: Observation = turn["observation"]

    def _move(self, method: str, **params: Any) -> Turn:
        turn: Turn = self.task.call(method, episode=self.id, **params)
        self.observation = turn["observation"]
        return turn

    def step(self, action: int) -> Turn:
        return self._move("step", action=int(action))

    def edit(self, *edits: dict[str, str]) -> Turn:
        """Each has `path` and `source`, and at most one of `symbol`, `after` and `old`."""
        return self._move("step", edits=edits)

    def look(self, tool: str, **arguments: Any) -> Turn:
        """Looks around as a worker can, as in `look("search", pattern="def add")`. The result is the `outcome`."""
        return self._move("step", look={"tool": tool, **arguments})

    def submit(self) -> Turn:
        """Puts the current state before the judge, which ends the episode."""
        for number, move in enumerate(self.observation["actions"]):
            if (move["kind"], move["target"]) == ("submit", self.observation["state"]):
                return self.step(number)
        raise SwitchbackError("the current state cannot be submitted: the episode is over, or has too many better ones")

    def read(self, path: str) -> str:
        return str(self.task.call("read", episode=self.id, path=path)["text"])

    def reset(self) -> None:
        self._move("reset")

    def fork(self) -> "Episode":
        return Episode(self.task, self.task.call("fork", episode=self.id))

    def restore(self, fork: "Episode") -> None:
        self._move("restore", **{"from": fork.id})

    def close(self) -> None:
        self.task.call("close", episode=self.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
