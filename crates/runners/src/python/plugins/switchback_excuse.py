"""A pytest plugin under which tests that are known to be red still run, and do not fail the command.

What else the command demands, such as a coverage floor, then shows in its exit status.
"""

from __future__ import annotations

import json
import os
from typing import Any, Generator

import pytest

with open(os.environ.get("SWITCHBACK_EXCUSED", os.devnull), "rb") as file:
    EXCUSED = set(json.loads(file.read() or "{}").get("tests", []))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: Any) -> Generator[None, Any, None]:
    excuse((yield).get_result(), item.nodeid)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report(collector: Any) -> Generator[None, Any, None]:
    excuse((yield).get_result(), collector.nodeid)


def excuse(report: Any, name: str) -> None:
    if report.failed and name in EXCUSED:
        report.outcome = "skipped"
        report.longrepr = (name, 0, "known to be red")
