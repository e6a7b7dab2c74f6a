"""Runs a test with its fixtures and nothing else of pytest's. In a forked child, each page that pytest's hooks, reports
and capturing touch has to be copied, which costs several times what a small test does."""

from __future__ import annotations

import os
from typing import Any

import pytest

HOOKS = ("protocol", "setup", "call", "teardown", "makereport")
# pytest's other fixtures rely on its hooks.
SELF_RELIANT = ("monkeypatch", "pytestconfig", "doctest_namespace")


def eligible(session: Any) -> set[str]:
    """The tests for which no plugin, mark or setting would do anything between the steps."""
    hooks = [getattr(session.config.hook, f"pytest_runtest_{name}") for name in HOOKS]
    owners = [it.function.__module__ or "" for hook in hooks for it in hook.get_hookimpls()]
    hooked = not all(owner.startswith(("_pytest.", "switchback_", "pytest_cov.")) for owner in owners)
    strict = any(
        "error" in it for it in session.config.getini("filterwarnings") + (session.config.option.pythonwarnings or [])
    )
    if hooked or strict or not hasattr(session, "_setupstate") or not hasattr(session._setupstate, "setup"):
        return set()
    return {item.nodeid for item in session.items if is_plain(item)}


def is_plain(item: Any) -> bool:
    if type(item) is not pytest.Function:
        return False
    marks = {mark.name for mark in item.iter_markers()}
    fixtures = [it for chain in item._fixtureinfo.name2fixturedefs.values() for it in chain]
    return not marks & {"skip", "skipif", "xfail", "filterwarnings"} and are_self_reliant(fixtures)


def are_self_reliant(fixtures: Any) -> bool:
    # The fixtures that stand for parameters and for `setup_method` are made in `_pytest.python`.
    owners = ((it.argname, getattr(it.func, "__module__", None) or "") for it in fixtures)
    return all(
        name in SELF_RELIANT or owner == "_pytest.python" or not owner.startswith("_pytest.") for name, owner in owners
    )


def asked_for_more(item: Any) -> bool:
    """Whether a test that has run took, by name, a fixture that needs the hooks."""
    return not are_self_reliant(item._request._fixture_defs.values())


def steps(item: Any, following: Any) -> list[Any]:
    """Set-up, call and tear-down."""
    os.environ["PYTEST_CURRENT_TEST"] = f"{item.nodeid} (call)".replace("\0", "")
    state = item.session._setupstate
    return [lambda: state.setup(item), item.runtest, lambda: state.teardown_exact(following)]
