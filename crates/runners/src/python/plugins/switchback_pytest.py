"""The plugin that reports on pytest, from version 6 on, and runs the tests that the plan names."""

from __future__ import annotations

import gc
import os
import random
import sys
import unittest
from typing import Any, Generator, Iterator

import pytest
import switchback_bare
import switchback_forks
import switchback_xdist
from switchback_report import START_UP, Reporter, holds

Wrapper = Generator[None, Any, None]


class Plugin(Reporter):
    def __init__(self, port: str) -> None:
        super().__init__(port)
        self.server = switchback_forks.Server(self.files, self.send, self.read_plan) if "fork" in self.plan else None
        self.bare: set[str] = set()
        self.deselected: list[Any] = []
        self.limit: list[float] = self.plan["limit"]
        self.is_as_typed: bool = self.plan["as_typed"]
        self.wanted: list[str] | None = None

    def note(self, report: Any) -> None:
        if report.failed and self.outcome != "failed":
            self.outcome = "failed"
            if not self.plan["brief"]:
                errors = getattr(report, "capstderr", "")[-2000:]
                self.message += f"\n{report.longreprtext}" + (f"\nStandard error:\n{errors}" if errors else "")
        elif report.skipped and self.outcome == "passed" and not hasattr(report, "context"):  # Not one subtest.
            self.outcome = "skipped"

    def finish(self) -> None:
        self.hand_over("")
        self.send("done", as_typed=self.is_as_typed)
        if self.server:
            os._exit(0)

    def start_up(self, config: Any, args: list[str]) -> Wrapper:
        if self.server:
            self.server.serve_early(self.plan)
        # Two tracers would take each other's place, and a part of the suite would miss a threshold.
        if config.pluginmanager.hasplugin("pytest_cov") and not self.is_as_typed:
            args.append("--no-cov")
            config.known_args_namespace.cov_source = []
        self.begin(START_UP, self.plan["set_up"], group=True)
        with self.timer.running(self.plan["set_up"], set_up=True):
            outcome = yield
        if outcome.excinfo:
            self.outcome = "failed"
            self.explain(outcome.excinfo[1])
        self.end()
        if outcome.excinfo:
            self.finish()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> Wrapper:
        """Every test is run, with short traces and whole diffs. Only a run as typed may use other processes."""
        config.option.maxfail = 0
        config.option.continue_on_collection_errors = True
        config.option.tbstyle = "short"
        config.option.color = "no"
        config.option.no_header = True
        # `-vv` would also keep an assertion's diff whole, but it computes diffs that can take minutes.
        config._inicache.update(truncation_limit_lines=200, truncation_limit_chars=12000)  # From pytest 8.4 on.
        vars(sys.modules["_pytest.assertion.truncate"]).update(DEFAULT_MAX_LINES=200, DEFAULT_MAX_CHARS=12000)
        unittest.TestCase.maxDiff = None
        if switchback_xdist.has_workers(config):
            if self.is_as_typed and config.option.dist in switchback_xdist.MODES and not self.plan["reorder"]:
                config.pluginmanager.unregister(self)
                config.pluginmanager.register(switchback_xdist.Listener(self, str(config.rootdir)))
            else:
                self.is_as_typed = False
                config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []
        yield

    def also(self) -> list[str]:
        paths = (os.path.join(self.plan["root"], path) for path in self.plan["also"])
        return [path for path in paths if path.endswith(".py") and os.path.exists(path)]

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection(self, session: Any) -> Wrapper:
        """Adds the files that are to run whatever the command selects."""
        chosen = [os.path.join(os.path.abspath(arg), "") for arg in session.config.args if "::" not in arg]
        session.config.args += [path for path in self.also() if not os.path.join(path, "").startswith(tuple(chosen))]
        self.wanted = self.wanted_paths(str(session.config.rootdir))
        yield

    def wanted_paths(self, root: str) -> list[str] | None:
        """The files and folders that hold the chosen tests, each with a slash at its end. `None` if any may."""
        if self.plan["tests"] is not None and self.plan.get("fork") != "Late":
            paths = [os.path.join(root, test.partition("::")[0]) for test in self.plan["tests"]]
        elif self.plan["focus"]["files"]:
            paths = [os.path.join(self.plan["root"], path) for path in self.plan["focus"]["files"]] + self.also()
        else:
            return None
        return [os.path.realpath(path) + "/" for path in set(paths)] if all(map(os.path.exists, paths)) else None

    def ignores(self, path: str) -> bool | None:
        """A node for every other file and folder can take longer than the tests. Each `conftest.py` still loads."""
        if self.wanted is None or path.endswith("__init__.py"):
            return None
        path = os.path.realpath(path) + "/"
        if any(path.startswith(wanted) or wanted.startswith(path) for wanted in self.wanted):
            return None
        return None if any("conftest.py" in files for _, _, files in os.walk(path)) else True

    if hasattr(pytest, "version_tuple"):  # From version 7 on.

        def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
            return self.ignores(str(collection_path))

    def pytest_deselected(self, items: list[Any]) -> None:
        files = self.also()
        self.deselected += [item for item in items if files and str(item.fspath) in files]

    def wants_file(self, name: str, path: str | None) -> bool:
        if self.over or name in self.plan["skip"] or not self.is_in_focus(path):
            return False
        if self.plan["tests"] is None or self.plan.get("fork") == "Late":
            return True
        scopes = {test.partition("::")[0] for test in self.plan["tests"]}
        return any(holds(scope, name) or holds(name, scope) for scope in scopes)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Wrapper:
        """Loading a file is a test of its own. So is a folder or a class, if that fails."""
        watched = is_file(collector) and self.wants_file(collector.nodeid, self.files.relative(str(collector.fspath)))
        if watched:
            self.begin(collector.nodeid, self.plan["set_up"], True, self.files.place(collector), doc=True)
        elif is_file(collector):
            collector.collect = list
        with self.timer.running(self.plan["set_up"], set_up=True):
            report = (yield).get_result()
        if report.failed and not watched:
            self.begin(collector.nodeid or ".", self.plan["set_up"], True, self.files.place(collector), doc=True)
        if watched or report.failed:
            call = getattr(report, "call", None)
            if report.failed and call and call.excinfo:
                self.explain(call.excinfo.value)
            self.note(report)
            self.end()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        loops = session.config.hook.pytest_runtestloop.get_hookimpls()
        own_loops = [loop for loop in loops if not loop.hookwrapper and not getattr(loop, "wrapper", False)]
        self.is_as_typed &= len(own_loops) == 2  # This one, and pytest's.
        session.items += self.deselected
        named = {item.nodeid: item for item in session.items}
        if self.server:
            if self.plan["fork"] == "Late":
                self.bare = switchback_bare.eligible(session)
            self.server.serve_late(self.plan, clean=not session.testsfailed)
            self.over = self.over and self.plan["fork"] == "Early"
        items = (
            []
            if self.plan.get("collect_only") or session.config.option.collectonly
            else self.choose(session.items, named)
        )
        self.send("planned", count=len(items))
        for item, following in zip(items, items[1:] + [None]):
            if self.over or session.shouldstop:
                break
            self.run(item, following)
        self.is_as_typed &= not session.shouldstop and not session.shouldfail
        self.finish()
        return True

    def choose(self, items: list[Any], named: dict[str, Any]) -> list[Any]:
        skip = set(self.plan["skip"])

        def is_wanted(item: Any) -> bool:
            return item.nodeid not in skip and not self.is_left_out(item.nodeid)

        if self.plan["tests"] is None:
            waiting = list(filter(is_wanted, items))
            # Backwards, every pair of tests changes places, and tests that share a fixture stay together.
            return waiting[::-1] if self.plan["reorder"] else waiting
        # A forked child has to copy each page that it touches, so it looks at no other item.
        chosen: dict[int, Any] = {}
        for test in self.plan["tests"]:
            found = [named[test]] if test in named else [item for item in items if holds(test, item.nodeid)]
            chosen.update((id(item), item) for item in found if is_wanted(item))
        order = list(chosen.values())
        if self.plan["reorder"]:
            order.reverse()
        elif self.plan["seed"]:
            random.Random(self.plan["seed"]).shuffle(order)
        return order

    def run(self, item: Any, following: Any) -> None:
        self.limit = self.plan["limits"].get(item.nodeid, self.plan["limit"])
        if self.plan["brief"]:  # Formatting a trace can cost more than the test.
            item.repr_failure = item._repr_failure_py = lambda *args, **kwargs: "failed"
        whole = [call + other for call, other in zip(self.limit, self.plan["set_up"])]
        self.begin(item.nodeid, whole, False, self.files.place(item), doc=type(item).__name__ == "DoctestItem")
        if item.nodeid in self.bare:
            self.run_bare(item, following)
        else:
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        self.end()

    def run_bare(self, item: Any, following: Any) -> None:
        vars(sys.modules["_pytest.assertion.util"])["_reprcompare"] = None
        for number, step in enumerate(switchback_bare.steps(item, following)):
            try:
                if number != 1 or self.outcome == "passed":
                    with self.timer.running(self.limit if number == 1 else self.plan["set_up"], set_up=number != 1):
                        step()
            except (pytest.skip.Exception, pytest.xfail.Exception, unittest.SkipTest):
                self.outcome = "skipped"
            except BaseException as error:
                self.outcome = "failed"
                self.explain(error)
        if self.outcome == "failed" and self.server and switchback_bare.asked_for_more(item):
            self.server.refuse()

    def phase(self, limit: list[float], set_up: bool) -> Iterator[None]:
        with self.coverage.recording(self.plan["cover"]), self.timer.running(limit, set_up):
            yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> Wrapper:
        yield from self.phase(self.plan["set_up"], set_up=True)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Wrapper:
        if self.plan["brief"]:  # Nobody reads how the two sides of an assertion differ.
            vars(sys.modules["_pytest.assertion.util"])["_reprcompare"] = None
        yield from self.phase(self.limit, set_up=False)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_teardown(self) -> Wrapper:
        yield from self.phase(self.plan["set_up"], set_up=True)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Wrapper:
        if (yield).get_result().failed and call.excinfo:
            self.explain(call.excinfo.value)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self.note(report)


def is_file(collector: Any) -> bool:
    return isinstance(collector, pytest.File) and not isinstance(collector, pytest.Package)


# Taken out of the environment, so that a pytest which a test starts reports nothing.
PORT = os.environ.pop("SWITCHBACK_PORT", None)
REPORTERS = [Plugin(PORT)] if PORT else []
if REPORTERS and hasattr(gc, "freeze"):
    # pytest collects garbage several times as it ends, and walking its own objects can take a third of a short run.
    gc.freeze()
OTHERS = [name for name in os.environ.pop("PYTEST_PLUGINS", "").split(",") if name and name != __name__]
if OTHERS:
    os.environ["PYTEST_PLUGINS"] = ",".join(OTHERS)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> Wrapper:
    if not REPORTERS:
        yield
        return
    reporter = REPORTERS.pop()
    early_config.pluginmanager.register(reporter, "switchback-reporter")
    yield from reporter.start_up(early_config, args)
