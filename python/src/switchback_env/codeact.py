"""Code as the action."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any, Self

from .client import Episode, SwitchbackError, Turn, program

LONGEST_MESSAGE = 16 << 20


class CodeAct:
    """Runs a model's Python against an episode. Its variables last from one `run` to the next.

    The code runs in switchback's sandbox, with no network, and sees the repository only through the functions.
    """

    API = """\
observe() -> dict: the state, its failing tests, its diff, and the list of legal actions
read(path) -> str: a file of the current state
step(number) -> dict: take that action of the last observation
edit(path, source, symbol=..., after=..., old=...) -> dict: replace the file or that part, and run the red tests
submit() -> dict: put the current state before the judge, which ends the episode"""

    def __init__(self, episode: Episode, timeout: float = 300) -> None:
        self.episode, self.timeout = episode, timeout
        self.reward, self.terminated = 0.0, False
        self._folder = tempfile.TemporaryDirectory()
        self._process: subprocess.Popen[str] | None = None

    def run(self, code: str) -> str:
        """Returns what it printed, with its traceback if it raised. A time-out or a crash loses its variables."""
        process = self._process = self._process or self._start()
        assert process.stdin is not None and process.stdout is not None
        timer = threading.Timer(self.timeout, process.terminate)
        timer.start()
        try:
            print(json.dumps(code), file=process.stdin, flush=True)
            while "output" not in (message := json.loads(process.stdout.readline(LONGEST_MESSAGE))):
                print(json.dumps(self._serve(message)), file=process.stdin, flush=True)
            return str(message["output"])
        except (OSError, ValueError, TypeError):
            self._stop()
            return "The interpreter ended or ran out of time. Its variables are gone."
        finally:
            timer.cancel()

    def _serve(self, message: Any) -> dict[str, Any]:
        def edit(path: str, source: str, **where: str) -> dict[str, Any]:
            return self._count(self.episode.edit({"path": path, "source": source, **where}))

        functions: dict[str, Any] = {
            "observe": lambda: self.episode.observation,
            "read": self.episode.read,
            "step": lambda number: self._count(self.episode.step(number)),
            "edit": edit,
            "submit": lambda: self._count(self.episode.submit()),
        }
        try:
            return {"result": functions[message["call"]](*message["args"], **message["kwargs"])}
        except (SwitchbackError, LookupError, TypeError, ValueError) as error:
            return {"error": str(error)}

    def _count(self, turn: Turn) -> dict[str, Any]:
        self.reward, self.terminated = self.reward + turn["reward"], turn["terminated"]
        return {name: value for name, value in turn.items() if name not in ("observation", "episode", "seconds")}

    def _start(self) -> "subprocess.Popen[str]":
        source = Path(__file__).with_name("_interpreter.py").read_text(encoding="utf-8")
        hidden = [f"--hide={it}" for it in self.episode.task.call("places")["paths"]]
        # A virtual environment may lie in the repository.
        python = [os.path.realpath(sys.executable), "-I", "-c", source]
        names = [line.partition("(")[0] for line in self.API.splitlines()]
        (project := Path(self._folder.name, "project")).mkdir(exist_ok=True)
        words = [program(), "-C", str(project), "exec", "--timeout=1000000", *hidden, "--", *python, *names]
        # This sandbox's own files must not be among those that it hides.
        env = os.environ | {"SWITCHBACK_HOME": str(project.with_name("home"))}
        return subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env)

    def _stop(self) -> None:
        if self._process is not None:
            try:
                self._process.communicate(timeout=2)  # The end of its input ends it quietly.
            except subprocess.TimeoutExpired:
                self._process.terminate()
                self._process.communicate()
        self._process = None

    def close(self) -> None:
        self._stop()
        self._folder.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
