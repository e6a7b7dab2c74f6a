"""Candidates a second beside a cold run, mutmut, cargo-mutants and Stryker, and memory after many states.

Usage: candidates.py SWITCHBACK SUBJECTS python|rust|runners|memory [NAME...]
"""

import json
import os
import re
import shutil
import signal
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import truediv
from pathlib import Path

from projects import TOOLS, Json, set_up
from speed import listed, timed
from subjects import PYTEST, make, quiet

MUTMUT = "mutmut==3.10.0"
CARGO_MUTANTS = "cargo-mutants@27.1.0"
STRYKER = "9.5.1"
STATES = 100_000
ROUNDS = 5
# Each asks for something that the library does not do and no template can add, so the search runs until its time ends.
PYTHON_WISH = """import semver

def test_wish():
    version = semver.Version.parse("1.2.3-rc.1+build.4")
    versions = [version.next_version("prerelease"), version.bump_build(), version.bump_prerelease()]
    assert [(str(it), it.match(">=1.0.0"), it.compare(version)) for it in versions] == ["latest"]
"""
RUST_WISH = """#[test]
fn wish() {
    let version = semver::Version::parse("1.2.3-rc.1+build.4").unwrap();
    let range = semver::VersionReq::parse(">=1.2.3-rc.0, <2").unwrap();
    assert_eq!(format!("{range} {version} {}", range.matches(&version)), "latest");
}
"""


@contextmanager
def wishing(root: Path, path: str, test: str) -> Iterator[None]:
    with open(root / path, "a") as file:
        file.write(test)
    try:
        yield
    finally:
        quiet(["git", "reset", "--hard"], root)
        quiet(["git", "clean", "--force"], root)


def logged(home: str, query: str) -> int:
    store = next(Path(home).glob("state/*/runs.sqlite"))
    return int(sqlite3.connect(store).execute(query).fetchone()[0] or 0)


def ours(switchback: str, root: Path, jobs: int, seconds: int, command: Sequence[str] = ()) -> float:
    """The rate of a real search, from its first suspects to its last candidate."""
    with tempfile.TemporaryDirectory() as home:
        options = ["--json", "fix", f"--time={seconds}", f"--jobs={jobs}", "--", *command]
        run = json.loads(quiet(["env", f"SWITCHBACK_HOME={home}", switchback, *options], root, check=False))
        assert run["status"] == "not-fixed", run
        start = logged(home, "SELECT min(elapsed_ms) FROM events WHERE kind = 'suspects'")
        end = logged(home, "SELECT max(elapsed_ms) FROM events WHERE kind = 'tested'")
    return float(run["stats"]["candidates"] * 1000 / (end - start))


def cold_pytest(root: Path) -> float:
    """One new pytest for each candidate: the red test alone, with warm bytecode and no trace."""
    times = []
    for _ in range(15):
        start = time.monotonic()
        quiet([".venv/bin/python", "-m", "pytest", "-q", "--tb=no", "tests/test_wish.py"], root, check=False)
        times.append(time.monotonic() - start)
    return 1 / statistics.median(times)


def mutmut(root: Path) -> float:
    """Its own figure for its testing phase, which leaves out making the mutants and tracing the tests."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        quiet(["git", "clone", root, copy], root)
        quiet([sys.executable, "-m", "venv", ".venv"], copy)
        quiet([".venv/bin/pip", "install", PYTEST, MUTMUT, "--editable", "."], copy)
        (copy / "setup.cfg").write_text("[mutmut]\nsource_paths = src/semver\n")
        (copy / "tests/test_pysemver-cli.py").unlink()  # It cannot run twice in one process.
        output = quiet([".venv/bin/mutmut", "run", "--max-children", "1", "semver.version.*"], copy)
    return float(re.findall(r"([\d.]+) mutations/second", output)[-1])


def cargo_mutants(root: Path) -> float:
    """The build and test time of every tenth mutant, without its baseline, its time-outs or the examples."""
    peers = Path(__file__).parents[2] / "target/peers"
    if not shutil.which("cargo-mutants", path=peers / "bin"):
        quiet(["cargo", "install", "--locked", "--root", peers, CARGO_MUTANTS], root)
    with tempfile.TemporaryDirectory() as folder:
        options = ["--jobs=1", "--shard=0/10", "--sharding=round-robin", "--timeout=5", f"--output={folder}"]
        quiet([peers / "bin/cargo-mutants", "mutants", *options, "--", "--tests"], root, check=False)
        outcomes = json.loads(Path(folder, "mutants.out/outcomes.json").read_text())["outcomes"]
    mutants = [it for it in outcomes if it["summary"] not in ("Success", "Timeout")]
    return float(len(mutants) / sum(phase["duration"] for it in mutants for phase in it["phase_results"]))


def stryker(project: Json, root: Path) -> float:
    """Its testing phase, for the mutants that the same test reaches. A snapshot makes that test green."""
    runner, (path, test) = project["wish-command"][2], project["wish"]
    settings = {
        "testRunner": runner,
        "mutate": project["wish-reaches"],
        "concurrency": 1,
        "inPlace": True,
        "ignoreStatic": True,
        "timeoutMS": 500,
        "reporters": ["json"],
    }
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(root, Path(folder, "copy"), symlinks=True)
        quiet(["git", "rm", "*.test.*"], copy)
        (copy / path).parent.mkdir(exist_ok=True)
        (copy / path).write_text(test.replace('toBe("latest")', "toMatchSnapshot()"))
        (copy / "stryker.config.json").write_text(json.dumps(settings))
        quiet(["npm", "install", *(f"@stryker-mutator/{it}@{STRYKER}" for it in ("core", f"{runner}-runner"))], copy)
        quiet([*project["wish-command"], "-u"], copy)
        command = ["npx", "--no", "stryker", "run"]
        with subprocess.Popen(command, cwd=copy, stdout=subprocess.PIPE, text=True) as run:
            log = [(time.monotonic(), line) for line in run.stdout or []]
        assert not run.returncode, "".join(line for _, line in log)
        start, end = (next(at for at, line in log if words in line) for words in ("run succeeded", "Your report"))
        files = json.loads((copy / "reports/mutation/mutation.json").read_text())["files"].values()
    tested = [it for file in files for it in file["mutants"] if it["status"] not in ("NoCoverage", "Ignored")]
    return len(tested) / (end - start)


def spread(values: Sequence[float]) -> str:
    return f"{statistics.median(values):.3g} ({min(values):.3g} to {max(values):.3g})"


def python(switchback: str, subjects: Path) -> None:
    """A shared machine's speed drifts, so each ratio is taken within a round, with the baseline on both sides."""
    root = make(subjects, "semver")
    with wishing(root, "tests/test_wish.py", PYTHON_WISH):
        rounds = [
            (cold_pytest(root), ours(switchback, root, 1, 40), cold_pytest(root), ours(switchback, root, 2, 40))
            for _ in range(ROUNDS)
        ]
    colds, ones, twos = zip(*(((before + after) / 2, one, two) for before, one, after, two in rounds), strict=True)
    print(f"Python, a second: a cold pytest {spread(colds)}, one job {spread(ones)}, two jobs {spread(twos)}")
    print(f"one job against a cold pytest: {spread(list(map(truediv, ones, colds)))}; target 30")
    print(f"two jobs against one: {spread(list(map(truediv, twos, ones)))}; target 1.8", flush=True)
    peer = mutmut(root)
    print(f"one job against mutmut ({peer:.1f}): {statistics.median(ones) / peer:.1f}; target 3")


def rust(switchback: str, subjects: Path) -> None:
    root = make(subjects, "semver-rs")
    with wishing(root, "tests/test_version_req.rs", RUST_WISH):
        one = ours(switchback, root, 1, 70)
    peer = cargo_mutants(root)
    print(f"Rust, one job: {one:.1f} candidates a second, {one / peer:.1f}x cargo-mutants ({peer:.2f}); target 5x")


def runners(switchback: str, subjects: Path) -> None:
    """Vitest, Jest, Go and Maven, each beside a cold run of the red test alone after an edit."""
    targets = {"npx": 20, "go": 10, "mvn": 30}
    for name, project in listed(sys.argv[4:], "wish").items():
        root, command = subjects / name, project["wish-command"]
        set_up(project, root)
        with wishing(root, *project["wish"]):
            colds = []
            for count in range(3):
                with open(root / project["bug"][0], "a") as file:
                    file.write(f"\n// {time.time()} {count}\n")
                colds.append(timed(command, root)[0])
            cold = statistics.median(colds)
            rate = ours(switchback, root, 1, round(40 + 5 * cold), command)
        print(
            f"{name}: {rate:.1f} a second, {rate * cold:.1f}x a cold run ({cold:.2f} s); target {targets[command[0]]}"
        )
        if "wish-reaches" in project:
            peer = stryker(project, root)
            print(f"  {rate / peer:.1f}x Stryker ({peer:.1f} a second); target 2", flush=True)
    one_test(switchback)


def one_test(switchback: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "project")
        root.mkdir()
        Path(folder, "node_modules").symlink_to(TOOLS / "node_modules")
        (root / "package.json").write_text('{"type": "module", "scripts": {"test": "vitest run"}}')
        (root / "calc.js").write_text("export function add(a, b) {\n  return a - b;\n}\n")
        test = "test('adds', () => expect([add(2, 3), add(7, 1)]).toEqual([5, 8]));\n"
        (root / "calc.test.js").write_text(
            f"import {{ expect, test }} from 'vitest';\nimport {{ add }} from './calc';\n{test}"
        )
        cold = statistics.median(timed(["npm", "test"], root)[0] for _ in range(3))
        seconds, output = timed([switchback, "--json", "fix"], root)
    assert json.loads(output)["status"] == "fixed", output
    print(f"a fix on a one-test Vitest project: {seconds:.1f} s, {seconds / cold:.1f}x a cold run; target at most 6")


def memory(switchback: str, _: Path) -> None:
    """No small library has this many edits within reach of one test, so the module is generated."""
    body = "".join(
        f"    {x} = ({y} + {n}) * {x} % ({z} * {z} + 7)\n"
        for n, (x, y, z) in enumerate([("a", "b", "c"), ("b", "c", "a")] * 8)
    )
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home:
        Path(folder, "wide.py").write_text("".join(f"def f{n}(a, b, c):\n{body}    return a\n" for n in range(48)))
        calls = ", ".join(f"wide.f{n}(1, 2, 3)" for n in range(48))
        Path(folder, "test_wide.py").write_text(f"import wide\ndef test_wish():\n    assert [{calls}] == 'latest'\n")
        command = [switchback, "fix", "--time=7200", "--", sys.executable, "-m", "pytest"]
        env, ignored, states = {**os.environ, "SWITCHBACK_HOME": home}, subprocess.DEVNULL, 0
        with subprocess.Popen(command, cwd=folder, env=env, stdout=ignored, stderr=ignored) as search:
            while states < STATES:
                time.sleep(5)
                assert search.poll() is None, f"the search ended after {states} states"
                states = logged(home, "SELECT count(*) FROM events WHERE run = 1 AND kind = 'tested'")
            peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{search.pid}/status").read_text())[0]
            search.send_signal(signal.SIGINT)
    print(f"peak memory after {states} states: {int(peak) * 1024 / 1e6:.0f} MB; target 300")


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PATH"] += f":{TOOLS}/go/bin"
    {"python": python, "rust": rust, "runners": runners, "memory": memory}[sys.argv[3]](sys.argv[1], Path(sys.argv[2]))
