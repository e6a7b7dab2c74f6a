"""Watches running tests: which lines of the project they reach, and whether they will ever end."""

from __future__ import annotations

import ast
import contextlib
import itertools
import linecache
import os
import pickle
import signal
import sys
import threading
import traceback
from time import monotonic, process_time
from types import CodeType, FrameType, ModuleType
from typing import Any, Callable, Iterator

# Freezing the clock replaces these wherever a module holds them by name.
CLOCKS = (process_time, monotonic)
# `signal` wraps these in conversions that cost a forked child as much as a small test does.
SIGNALS: Any = sys.modules["_signal"]


class Files:
    """Names the project's files from the root of the repository."""

    def __init__(self, root: str) -> None:
        self.root = root.rstrip("/") + "/"
        self.known: dict[str, str | None] = {}

    def relative(self, filename: str) -> str | None:
        if filename not in self.known:
            self.known[filename] = None  # `realpath` is traced too.
            path = os.path.realpath(filename) if not filename.startswith("<") else ""
            if path.startswith(self.root) and "/site-packages/" not in path:
                self.known[filename] = path[len(self.root) :]
        return self.known[filename]

    def frames(self, places: Any) -> list[tuple[str, int]]:
        """The project's places among `places`, each once."""
        found = ((self.relative(filename), line) for filename, line in places)
        return list(dict.fromkeys((path, line) for path, line in found if path and line))[:40]

    def trace(self, error: BaseException | None) -> list[tuple[str, int]]:
        """The frames of an exception and of those that led to it, innermost first."""
        places: list[Any] = []
        for _ in range(5):
            if error is None:
                break
            own = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
            if isinstance(error, SyntaxError) and error.filename:
                own.append((error.filename, error.lineno or 1))
            if isinstance(error, ImportError) and error.path:
                own.append((str(error.path), 1))
            places += reversed(own)
            error = error.__cause__ or error.__context__
        return self.frames(places)

    def place(self, node: Any) -> tuple[str, int] | None:
        path = self.relative(str(getattr(node, "path", None) or node.fspath))
        code = getattr(getattr(node, "function", None), "__code__", None)
        return (path, code.co_firstlineno if code else 1) if path else None


class Coverage:
    """Sends the lines that a test runs as it goes, so that a crash loses few of them."""

    def __init__(self, files: Files, send: Callable[[dict[str, list[int]]], None]) -> None:
        self.files = files
        self.send = send
        self.seen: set[tuple[str, int]] = set()
        self.idle_calls: dict[CodeType, int] = {}
        self.unsent: list[tuple[str, int]] = []
        self.imports = 0

    @contextlib.contextmanager
    def recording(self, wanted: bool) -> Iterator[None]:
        if not wanted:
            yield
            return
        self.seen, self.idle_calls, self.imports = set(), {}, 0
        threading.settrace(self.on_call)
        sys.settrace(self.on_call)
        try:
            yield
        finally:
            sys.settrace(None)
            self.flush()

    def on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        # A module is imported once, by the first test that needs it. What runs then says nothing of that test.
        if frame.f_code.co_name == "_find_and_load":
            self.imports += 1
            return self.on_import
        if self.imports:
            return None
        if (
            frame.f_code.co_name == "__repr__"
            and frame.f_back
            and not self.files.relative(frame.f_back.f_code.co_filename)
        ):
            return None  # pytest is describing a failure that has already happened.
        # Following lines is slow, and a function that has shown nothing new for so long is unlikely to.
        calls = self.idle_calls[frame.f_code] = self.idle_calls.get(frame.f_code, 0) + 1
        return self.on_line if calls < 5000 and self.files.relative(frame.f_code.co_filename) else None

    def on_import(self, frame: FrameType, event: str, arg: Any) -> Any:
        self.imports -= event == "return"
        return self.on_import

    def on_line(self, frame: FrameType, event: str, arg: Any) -> Any:
        place = (frame.f_code.co_filename, frame.f_lineno)
        if place not in self.seen and event == "line":
            self.seen.add(place)
            self.idle_calls[frame.f_code] = 0
            self.unsent.append(place)
            if len(self.seen) < 40 or len(self.unsent) > 40:
                self.flush()
        return self.on_line

    def flush(self) -> None:
        lines: dict[str, list[int]] = {}
        unsent, self.unsent = self.unsent, []
        for filename, line in unsent:
            lines.setdefault(self.files.relative(filename) or "", []).append(line or 0)
        if lines:
            self.send(lines)


class OutOfTime(BaseException):
    """Not an `Exception`, so that the code under test is unlikely to catch it."""


class Timer:
    """Interrupts what runs too long, and sooner what provably never ends."""

    def __init__(self, files: Files, prove: bool, announce: Callable[[list[float]], None]) -> None:
        self.announce = announce
        self.extended = False
        self.files = files
        self.prove = prove
        self.limit: list[float] | None = None
        self.began = [0.0, 0.0]
        self.reset()

    def reset(self) -> None:
        self.verdict = ""
        self.message = ""
        self.frames: list[tuple[str, int]] = []
        self.took = [0.0, 0.0]
        self.set_up = [0.0, 0.0]

    def elapsed(self) -> list[float]:
        return [clock() - began for clock, began in zip(CLOCKS, self.began)]

    @contextlib.contextmanager
    def running(self, limit: list[float], set_up: bool) -> Iterator[None]:
        self.began = [clock() for clock in CLOCKS]
        # A signal that the project handles is left to it; switchback then ends the process from outside.
        timers = [
            (signal.SIGPROF, signal.ITIMER_PROF, min(limit[0] / 4, 0.25)),
            (signal.SIGALRM, signal.ITIMER_REAL, limit[1]),
        ]
        timers = [timer for timer in timers if SIGNALS.getsignal(timer[0]) in (signal.SIG_DFL, self.on_signal)]
        for number, timer, interval in timers:
            SIGNALS.signal(number, self.on_signal)
            signal.setitimer(timer, interval, interval)
        self.limit, self.extended = limit, False
        try:
            yield
        finally:
            self.limit = None
            for _, timer, _ in timers:
                signal.setitimer(timer, 0)
            if self.prove and isinstance(getattr(sys.gettrace(), "__self__", None), Loop):
                Loop.release()
            if set_up:
                self.set_up = [max(pair) for pair in zip(self.set_up, self.elapsed())]
            else:
                self.took = self.elapsed()

    def on_signal(self, number: int, frame: FrameType | None) -> None:
        if self.limit is None or frame is None:
            return
        cpu, wall = self.elapsed()
        overdue = cpu >= self.limit[0] or wall >= self.limit[1]
        # Short limits are for candidates, which get another try anyway.
        if overdue and not self.extended and self.limit[0] >= 10 and self.seems_finite(frame, cpu < self.limit[0]):
            self.limit, self.extended = [seconds * 4 for seconds in self.limit], True
            self.announce(self.limit)
        elif overdue or self.verdict:
            self.interrupt(frame, "hung", f"still running after {wall:.1f} s")
        elif self.prove and not sys.gettrace() and self.files.relative(frame.f_code.co_filename):
            Loop(frame, lambda: self.interrupt(frame, "looping", "an endless loop: it goes round with no change"))

    def seems_finite(self, frame: FrameType, waiting: bool) -> bool:
        """Whether it is working or sleeping with no `while` loop of the project's around it."""
        if waiting and "sleep" not in linecache.getline(frame.f_code.co_filename, frame.f_lineno):
            return False
        own = (
            (it.f_code, line) for it, line in traceback.walk_stack(frame) if self.files.relative(it.f_code.co_filename)
        )
        lines = (
            text for code, line in own for text in linecache.getlines(code.co_filename)[code.co_firstlineno : line]
        )
        return not any(text.lstrip().startswith("while") for text in lines)

    def interrupt(self, frame: FrameType, verdict: str, message: str) -> None:
        if not self.verdict:
            stack = ((outer.f_code.co_filename, line) for outer, line in traceback.walk_stack(frame))
            self.verdict, self.message, self.frames = verdict, message, self.files.frames(stack)
        raise OutOfTime(self.message)


class Loop:
    """Follows one frame for a moment. If it returns to a `while` with the data that it reads as before, having asked
    nothing of the world, it will do so for ever."""

    PURE = (abs, all, any, bin, chr, divmod, isinstance, len, max, min, ord, pow, round, sorted, sum)
    PLAIN = (str, bytes, int, float, list, tuple, dict, set, frozenset)

    def __init__(self, frame: FrameType, on_proof: Callable[[], None]) -> None:
        self.frame = frame
        self.on_proof = on_proof
        self.head = sys.maxsize  # The first line seen, which starts the outermost loop.
        self.states: set[bytes] = set()
        self.read: list[str] | None = None
        self.until = CLOCKS[0]() + 0.005
        frame.f_trace = self.on_line
        sys.settrace(self.on_call)

    @staticmethod
    def release() -> None:
        sys.setprofile(None)
        sys.settrace(None)

    def on_call(self, frame: FrameType, event: str, arg: Any) -> None:
        if self.states and not frame.f_code.co_name.endswith(("comp>", "genexpr>")):
            self.release()

    def on_builtin(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call":
            owner = getattr(function, "__self__", None)
            module = owner.__name__ if isinstance(owner, ModuleType) else ""
            if not (type(owner) in self.PLAIN or module == "math" or function in self.PURE):
                self.release()

    def on_line(self, frame: FrameType, event: str, arg: Any) -> Any:
        if event != "line" or CLOCKS[0]() > self.until or threading.active_count() > 1:
            return self.release()
        if frame.f_lineno < self.head:
            self.head, self.states = frame.f_lineno, set()
            self.read = names_read(frame.f_code.co_filename, self.head)
        if frame.f_lineno == self.head and self.read is not None:
            used = [frame.f_locals.get(name, frame.f_globals.get(name)) for name in self.read]
            if any(isinstance(value, ModuleType) and value.__name__ != "math" for value in used):
                return self.release()
            try:
                state = pickle.dumps([value for value in used if not isinstance(value, ModuleType)])
            except Exception:
                return self.release()
            if state in self.states:
                self.release()
                self.on_proof()
            self.states.add(state)
            sys.setprofile(self.on_builtin)
        return self.on_line


def names_read(filename: str, line: int) -> list[str] | None:
    """The variables that the `while` loop on a line reads, if there is one. A counter that it only adds to cannot
    end it."""
    lines = linecache.getlines(filename)[line - 1 :]
    if not lines or not lines[0].lstrip().startswith("while"):
        return None
    depth = len(lines[0]) - len(lines[0].lstrip())
    body = itertools.takewhile(lambda it: it[: depth + 1].isspace() or it.lstrip().startswith((")", "#")), lines[1:])
    try:
        loop = ast.parse("if 1:\n" * bool(depth) + lines[0] + "".join(body))
    except SyntaxError:
        return None
    return sorted({it.id for it in ast.walk(loop) if isinstance(it, ast.Name) and isinstance(it.ctx, ast.Load)})
