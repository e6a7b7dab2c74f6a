"""Lets pytest-xdist spread a whole run, as the user's command does, and reports the tests that pass in its workers.

A test that fails is left out, so that it is run again in one process, with a timer and a trace.
"""

from __future__ import annotations

import os
from typing import Any

from switchback_report import Reporter

# The other modes run a test several times, or change its id.
MODES = ("no", "load", "loadscope", "loadfile", "worksteal")


def has_workers(config: Any) -> bool:
    return bool(getattr(config.option, "numprocesses", 0) or getattr(config.option, "tx", []))


class Listener:
    def __init__(self, reporter: Reporter, root: str) -> None:
        self.reporter = reporter
        self.root = root
        self.phases: dict[str, list[Any]] = {}
        self.waiting: set[str] | None = None
        self.files: set[str] = set()
        self.has_loaded = True
        reporter.send("spread")

    def pytest_collectreport(self, report: Any) -> None:
        self.has_loaded &= not report.failed

    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        if self.waiting is None:
            self.waiting = set(ids)
            self.reporter.send("planned", count=len(ids))

    def pytest_runtest_logreport(self, report: Any) -> None:
        phases = self.phases.setdefault(report.nodeid, [])
        phases.append(report)
        if report.failed:
            self.reporter.send("failed_elsewhere", id=report.nodeid)
        if report.when != "teardown" or any(phase.failed for phase in phases):
            return
        file = report.nodeid.partition("::")[0]
        path = self.reporter.files.relative(os.path.join(self.root, file))
        if file not in self.files:
            self.files.add(file)
            self.send(file, (path, 1) if path else None, "passed", 0, group=True, doc=True)
        _, line, name = report.location
        is_skipped = any(phase.skipped and not hasattr(phase, "context") for phase in phases)  # Not one subtest.
        place = (path, (line or 0) + 1) if path else None
        took = sum(phase.duration for phase in self.phases.pop(report.nodeid))
        outcome = "skipped" if is_skipped else "passed"
        self.send(report.nodeid, place, outcome, took, group=False, doc=name.startswith("[doctest]"))
        if self.waiting:
            self.waiting.discard(report.nodeid)

    def send(self, name: str, place: Any, outcome: str, took: float, group: bool, doc: bool) -> None:
        self.reporter.send("begin", id=name, group=group, place=place, doc=doc, limit=self.reporter.plan["limit"])
        self.reporter.send("end", outcome=outcome, took=[took, took], set_up=[0, 0], message="", frames=[])

    def pytest_sessionfinish(self) -> None:
        if self.has_loaded and self.waiting == set():
            self.reporter.send("done", as_typed=True)
