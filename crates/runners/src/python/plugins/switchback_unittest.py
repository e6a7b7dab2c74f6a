"""Reports on unittest's tests, whichever program runs them: `python -m unittest`, Django's runner or a script.

Python loads this as `sitecustomize`, since unittest has no plugins.
"""

from __future__ import annotations

import contextlib
import importlib.machinery
import importlib.util
import json
import os
import sys
import traceback
import unittest
from typing import Any, Callable

from switchback_report import START_UP, Reporter, holds
from switchback_watch import Files

OUTCOMES = {
    "addError": "failed",
    "addFailure": "failed",
    "addSubTest": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}


class Listener(Reporter):
    def __init__(self, port: str) -> None:
        super().__init__(port)
        unittest.TestCase.maxDiff = None
        self.running: contextlib.ExitStack | None = None
        self.result: Any = None
        self.skip, self.chosen = set(self.plan["skip"]), self.plan["tests"] and set(self.plan["tests"])
        self.groups = [test for test in self.chosen or [] if "::" not in test]
        self.by_file: dict[str, list[str]] = {}
        for test in self.chosen or []:
            self.by_file.setdefault(test.partition("::")[0], []).append(test)

    def place(self, test: Any) -> tuple[str, int] | None:
        return place_of(test, self.files)

    def name(self, test: Any) -> str:
        return name_of(test, self.files)

    def choose(self, suite: Any) -> None:
        def wanted(test: Any) -> bool:
            if isinstance(test, unittest.TestSuite):
                self.choose(test)
                return True
            name, chosen = self.name(test), self.chosen
            near = self.by_file.get(name.partition("::")[0], []) + self.groups
            is_chosen = not chosen or name in chosen or any(holds(it, name) or holds(name, it) for it in near)
            is_in_focus = self.is_in_focus(name.partition("::")[0]) and not self.is_left_out(name)
            return is_chosen and is_in_focus and name not in self.skip and not self.plan.get("collect_only")

        suite._tests = [test for test in getattr(suite, "_tests", []) if wanted(test)]
        if self.plan["reorder"]:
            suite._tests.reverse()

    def start(self, test: Any) -> None:
        name, place = self.name(test), self.place(test)
        if place:  # Its file did load.
            self.begin(place[0], self.plan["set_up"], True)
            self.end()
        limit = self.plan["limits"].get(name, self.plan["limit"])
        self.begin(name, limit, is_group(test), place)
        self.running = contextlib.ExitStack()
        self.running.enter_context(self.coverage.recording(self.plan["cover"]))
        self.running.enter_context(self.timer.running(limit, set_up=False))

    def stop(self, test: Any) -> None:
        if self.running:
            self.running.close()
            self.running = None
            self.end()
        if self.over:
            self.result.stop()

    def note(self, outcome: str, test: Any, error: Any) -> None:
        alone = not self.running  # A class's or a module's set-up is no test.
        if alone:
            self.start(test)
        if self.outcome != "failed" and not (outcome == "skipped" and hasattr(test, "test_case")):  # Not one subtest.
            self.outcome = outcome
            if outcome == "failed" and isinstance(error, tuple):
                self.explain(error[1])
                self.message += "".join(traceback.format_exception(*error))
        if alone:
            self.stop(test)

    def listen(self, result: Any) -> None:
        def before(method: str, action: Callable[..., None]) -> None:
            original = getattr(result, method)

            def both(*args: Any) -> Any:
                action(*args)
                return original(*args)

            setattr(result, method, both)

        def noting(method: str) -> Callable[..., None]:
            # A subtest that passed has `None` for its error.
            return lambda test, *rest: (
                None if rest[-1:] == (None,) else self.note(OUTCOMES[method], test, (None, *rest)[-1])
            )

        self.result, result.failfast = result, False
        before("startTest", self.start)
        before("stopTest", self.stop)
        for method in OUTCOMES:
            before(method, noting(method))


def place_of(test: Any, files: Files) -> tuple[str, int] | None:
    path = files.relative(getattr(sys.modules.get(type(test).__module__), "__file__", None) or "<")
    code = getattr(getattr(test, getattr(test, "_testMethodName", ""), None), "__code__", None)
    return (path, code.co_firstlineno if code else 1) if path else None


def name_of(test: Any, files: Files) -> str:
    place = place_of(test, files)
    if is_group(test):
        return str(getattr(test, "_testMethodName", test)).replace(".", "/") + ".py"
    return f"{place[0]}::{type(test).__name__}::{test._testMethodName}" if place else str(test.id())


def is_group(test: Any) -> bool:
    """unittest's stand-ins for a module that does not load, and for a set-up that fails."""
    return type(test).__module__ in ("unittest.loader", "unittest.suite")


def started(error: BaseException | None) -> Listener | None:
    """The listener, for the first to ask. A launcher runs no test, and a test's own process comes too late."""
    port = os.environ.pop("SWITCHBACK_UNITTEST", None)
    if not port:
        return None
    listener = Listener(port)
    listener.begin(START_UP, listener.plan["set_up"], True)
    if error:
        listener.outcome = "failed"
        listener.explain(error)
    listener.end()
    return listener


def run(suite: Any, result: Any, debug: bool = False, _run: Any = unittest.TestSuite.run) -> Any:
    listener = started(None)
    if listener:
        listener.choose(suite)
        listener.send("planned", count=suite.countTestCases())
        listener.listen(result)
    _run(suite, result, debug)
    if listener:
        listener.hand_over("")
        is_parallel = any(word.startswith("--parallel") for word in sys.argv)
        listener.send("done", as_typed=listener.plan["as_typed"] and not is_parallel)
    return result


def on_crash(kind: Any, error: BaseException, trace: Any) -> None:
    listener = started(error)
    if listener:
        listener.send("done")
    sys.__excepthook__(kind, error, trace)


def run_excusing(suite: Any, result: Any, debug: bool = False, _run: Any = unittest.TestSuite.run) -> Any:
    """Runs the tests as they are, and then takes the failures of those that are known to be red out of the result."""
    path = os.environ.pop("SWITCHBACK_EXCUSED", None)
    if not path:
        return _run(suite, result, debug)
    with open(path, "rb") as file:
        orders = json.load(file)
    files = Files(orders["root"])
    result.failfast = False
    _run(suite, result, debug)

    def counts(test: Any) -> bool:
        return name_of(getattr(test, "test_case", test), files) not in orders["tests"]

    result.failures[:] = [entry for entry in result.failures if counts(entry[0])]
    result.errors[:] = [entry for entry in result.errors if counts(entry[0])]
    result.unexpectedSuccesses[:] = filter(counts, result.unexpectedSuccesses)
    return result


if "SWITCHBACK_EXCUSED" in os.environ:
    unittest.TestSuite.run = run_excusing  # type: ignore[method-assign, assignment]
elif "SWITCHBACK_UNITTEST" in os.environ:
    unittest.TestSuite.run = run  # type: ignore[method-assign, assignment]
    sys.excepthook = on_crash

# This module hides any that the environment has, so that one is run from here.
HIDDEN = importlib.machinery.PathFinder.find_spec(__name__, sys.path[sys.path.index(os.path.dirname(__file__)) + 1 :])
if HIDDEN and HIDDEN.loader:
    HIDDEN.loader.exec_module(importlib.util.module_from_spec(HIDDEN))
