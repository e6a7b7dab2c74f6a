"""Candidates a second, beside a cold pytest, mutmut and cargo-mutants.

Usage: candidates.py SWITCHBACK REAL_BUGS_TOOL
"""

import json
import os
import re
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

MUTMUT = "mutmut==3.10.0"
CARGO_MUTANTS = "cargo-mutants@27.1.0"
TOOLS = Path(__file__).parents[2] / "target/bench-tools"


def quiet(command: list[Any], folder: str | Path, check: bool = True) -> str:
    return subprocess.run(command, cwd=folder, check=check, capture_output=True, text=True).stdout


def ours(switchback: str, case: dict[str, Any], jobs: int, seconds: int) -> float:
    """The rate of a real search that finds no fix, from its first proposals to its last candidate."""
    with tempfile.TemporaryDirectory() as home:
        options = ["--time", str(seconds), "--jobs", str(jobs), "--", *case["test"]]
        quiet(["env", f"SWITCHBACK_HOME={home}", switchback, "fix", *options], case["dir"], check=False)
        log = sqlite3.connect(next(Path(home).glob("state/*/runs.sqlite")))
        count, end = log.execute("SELECT count(*), max(elapsed_ms) FROM events WHERE kind = 'tested'").fetchone()
        (start,) = log.execute("SELECT min(elapsed_ms) FROM events WHERE kind = 'suspects'").fetchone()
    return float(count * 1000 / (end - start))


def cold_pytest(case: dict[str, Any]) -> float:
    """One new pytest for each candidate, on the red tests alone, with warm bytecode and no coverage."""
    times = []
    for _ in range(11):
        start = time.monotonic()
        quiet([*case["test"], "--no-cov", "--tb=no", *case["failing"]], case["dir"], check=False)
        times.append(time.monotonic() - start)
    return 1 / statistics.median(times)


def mutmut(case: dict[str, Any]) -> float:
    """Its own figure for its testing phase, on the function that has the bug."""
    root = Path(case["dir"])
    quiet([sys.executable, "-m", "pip", "--python", root / ".venv/bin/python", "install", MUTMUT], root)
    settings = [
        "paths_to_mutate = parse",
        "pytest_add_cli_args = --no-cov",
        "pytest_add_cli_args_test_selection = tests",
    ]
    (root / "setup.cfg").write_text("\n".join(["[mutmut]", *settings]))
    output = quiet(
        [root / ".venv/bin/mutmut", "run", "--max-children", "1", "*_handle_field__mutmut_1??"], root, check=False
    )
    return float(re.findall(r"([\d.]+) mutations/second", output)[-1])


def cargo_mutants(case: dict[str, Any]) -> float:
    """The build and test time of its mutants alone, on the function that has the bug."""
    program = shutil.which("cargo-mutants", path=f"{TOOLS}/bin")
    if not program:
        quiet(["cargo", "install", "--locked", "--debug", "--root", TOOLS, CARGO_MUTANTS], ".")
    options = ["--jobs", "1", "--re", "generic_jaro\\b", "--shard", "0/3", "--timeout", "5", "--", "--tests"]
    quiet([TOOLS / "bin/cargo-mutants", "mutants", *options], case["dir"], check=False)
    outcomes = json.loads(Path(case["dir"], "mutants.out/outcomes.json").read_text())["outcomes"]
    mutants = [it for it in outcomes if it["summary"] not in ("Success", "Timeout")]
    return float(len(mutants) / sum(phase["duration"] for it in mutants for phase in it["phase_results"]))


def main() -> None:
    switchback, tool = sys.argv[1:3]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        python, rust = (json.loads(quiet([tool, "make", name, name], folder)) for name in ("parse-2", "strsim-2"))
        one, two, cold = ours(switchback, python, 1, 25), ours(switchback, python, 2, 25), cold_pytest(python)
        print(f"Python, one job: {one:.1f} candidates a second, {one / cold:.1f}x a cold pytest ({cold:.1f})")
        print(f"Python, two jobs: {two:.1f} a second, {two / one:.2f}x one job", flush=True)
        compiled = ours(switchback, rust, 1, 40)
        # The peers need a green suite.
        for case in (python, rust):
            quiet(["git", "apply", case["fix"]], case["dir"])
        peer = mutmut(python)
        print(f"Python, one job: {one / peer:.1f}x mutmut ({peer:.1f})", flush=True)
        peer = cargo_mutants(rust)
        print(f"Rust, one job: {compiled:.1f} candidates a second, {compiled / peer:.1f}x cargo-mutants ({peer:.2f})")


if __name__ == "__main__":
    main()
