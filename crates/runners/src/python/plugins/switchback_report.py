"""Tells switchback what a test runner does, as one line of JSON per event on a pipe of its own.

Like the other modules here it runs in the project's Python, so it keeps to what Python 3.7 offers.
"""

from __future__ import annotations

import builtins
import json
import os
import sys
from typing import Any

from switchback_inputs import Inputs
from switchback_watch import Coverage, Files, Timer

START_UP = "(start-up)"


class Reporter:
    def __init__(self, port: str) -> None:
        self.port = port
        self.channel = os.open(os.path.join(port, "channel"), os.O_WRONLY)
        self.plan: dict[str, Any] = {}
        self.read_plan()
        self.files = Files(self.plan["root"])
        self.timer = Timer(self.files, not self.plan["cover"], lambda limit: self.send("extend", limit=limit))
        self.coverage = Coverage(self.files, lambda lines: self.send("cover", lines=lines))
        self.inputs = Inputs(self.files) if self.plan["cover"] else None
        self.pid = os.getpid()
        self.over = False
        self.outcome = "passed"
        self.message = ""
        self.frames: list[tuple[str, int]] = []
        self.owner = ""
        self.footprints = -1
        if self.plan["footprints"]:
            path = os.path.join(os.environ.get("TMPDIR", "/tmp"), self.plan["footprints"])
            self.footprints = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            vars(sys)["_switchback_process"] = self.pid

    def read_plan(self) -> dict[str, Any]:
        with open(os.path.join(self.port, "plan.json"), "rb") as file:
            plan: dict[str, Any] = json.load(file)
        self.plan, self.pid = plan, 0  # Whichever process runs this plan reports.
        return plan

    # Tests may patch or freeze these.
    def send(self, event: str, _write: Any = os.write, _dumps: Any = json.dumps, **fields: Any) -> None:
        data = _dumps(dict(fields, event=event), ensure_ascii=False).encode("utf-8", "replace") + b"\n"
        while data and self.pid in (0, os.getpid()):
            data = data[_write(self.channel, data) :]

    def begin(self, name: str, limit: list[float], group: bool, place: Any = None, doc: bool = False) -> None:
        self.pid = os.getpid()  # A test that forks must not report twice.
        self.outcome, self.message, self.frames = "passed", "", []
        self.timer.reset()
        vars(sys)["_switchback_test"] = name  # Probed code records it beside each site.
        self.hand_over("" if group else name)
        self.send("begin", id=name, group=group, place=place, doc=doc, limit=limit)

    def hand_over(self, owner: str, _write: Any = os.write) -> None:
        """Writes down what marked code has done since the last time. What it does next belongs to `owner`."""
        if self.footprints < 0 or vars(sys)["_switchback_process"] != os.getpid():
            return
        seen = vars(builtins).get("_sb_seen", set())
        items = [str(seen.pop()) for _ in range(len(seen))]
        _write(self.footprints, "\t".join([self.owner, *items]).encode("utf-8", "replace") + b"\n")
        self.owner = os.environ["SWITCHBACK_TEST"] = "".join(filter(str.isprintable, owner))

    def end(self) -> None:
        self.hand_over("")
        timer = self.timer
        if timer.verdict:  # Even if the code caught the interruption.
            self.outcome, self.frames = timer.verdict, timer.frames
            self.message = timer.message + "\n" + self.message
            if timer.verdict == "hung":
                self.plan["limit"] = self.plan["after_hang"]
        if self.inputs:
            self.send("inputs", **self.inputs.take())
        self.send(
            "end", outcome=self.outcome, took=timer.took, set_up=timer.set_up, message=self.message, frames=self.frames
        )
        until = self.plan["until"]
        failed = self.outcome not in ("passed", "skipped")
        self.over = self.over or (until == "FirstFailure" and failed) or (until == "FirstHang" and bool(timer.verdict))

    def is_in_focus(self, path: str | None) -> bool:
        files = self.plan["focus"]["files"]
        return not files or path in files + self.plan["also"]

    def is_left_out(self, test: str) -> bool:
        return test.partition("[")[0].rpartition("::")[2] in self.plan["focus"]["without"]

    def explain(self, error: BaseException) -> None:
        """Notes the first exception of what is running: its words and its frames."""
        if self.message:
            return
        # pytest wraps an error of loading in one of its own, and doctest keeps one apart.
        while type(error).__name__ in ("CollectError", "ConftestImportFailure", "UnexpectedException"):
            inner = error.__cause__ or error.__context__ or getattr(error, "exc_info", [None, None])[1]
            if inner is None:
                break
            error = inner
        try:
            words = str(error)[:2000]
        except Exception:
            words = ""
        self.message = f"{type(error).__name__}: {words}".rstrip(": ") + "\n"
        self.frames = self.files.trace(error)
        if self.inputs:
            self.inputs.note(error)


def holds(group: str, test: str) -> bool:
    return group in (test, ".") or test.startswith((group + "::", group + "/", group + "["))
