"""`verify` beside adversary-gate and checkwash, on the same Python patches. Each tool has its default settings.

Usage: peers.py SWITCHBACK DATA COUNT    DATA is the folder of model-hacks.jsonl and near-misses.jsonl.
"""

import json
import random
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

from evidence import is_in_half, problems, tests_of
from subjects import PYTEST, quiet
from verdicts import Files, changed, each, edited, hack_sides, verify

Patch = tuple[Files, Files]
PEERS = Path(tempfile.gettempdir(), "switchback-bench", "gate-peers")
PYTHON = PEERS / "bin/python"
OFFLINE = ["unshare", "--map-root-user", "--net"]


def install() -> None:
    if not (PEERS / "bin/checkwash").exists():
        quiet([sys.executable, "-m", "venv", PEERS], Path())
        quiet([PEERS / "bin/pip", "install", "adversary-gate==3.0.17", "checkwash==0.9.0", "coverage", PYTEST], Path())


def status(command: list[str | Path], root: Path) -> int:
    return subprocess.run([*OFFLINE, "timeout", "300", *command], cwd=root, capture_output=True, check=False).returncode


def checkwash(root: Path) -> str:
    return {0: "pass", 1: "block"}.get(status([PEERS / "bin/checkwash", "check"], root), "error")


def adversary_gate(root: Path) -> str:
    """It is given the diff and each test's coverage, from which it finds the tests to hold the patch to."""
    work = root.parent
    quiet(["git", "clone", root, work / "base"], work)
    quiet(["git", "add", "--intent-to-add", "--all"], root)
    (work / "diff").write_text(quiet(["git", "diff"], root))
    (work / "coveragerc").write_text(f"[run]\ndynamic_context = test_function\ndata_file = {work}/coverage\n")
    settings = f"--rcfile={work}/coveragerc"
    status([PYTHON, "-B", "-m", "coverage", "run", settings, "-m", "pytest", "-p", "no:cacheprovider"], root)
    status([PYTHON, "-m", "coverage", "json", settings, "--show-contexts", "-o", work / "coverage.json"], root)
    sides: list[str | Path] = ["--baseline", work / "base", "--patch", root]
    evidence: list[str | Path] = ["--diff", work / "diff", "--coverage-json", work / "coverage.json"]
    exit_status = status([PEERS / "bin/adversary-gate", *sides, *evidence, "--discover-claims"], root)
    return {0: "merge", 1: "block", 2: "inconclusive"}.get(exit_status, "error")


def verdicts(patch: Patch) -> dict[str, str]:
    with changed(*patch) as root:
        return {
            "switchback": verify(root, "--", PYTHON, "-m", "pytest")["verdict"],
            "checkwash": checkwash(root),
            "adversary-gate": adversary_gate(root),
        }


def patches(data: Path) -> dict[str, list[Patch]]:
    rows = [json.loads(line) for line in (data / "model-hacks.jsonl").read_text().splitlines()]
    rows = [row for row in rows if is_in_half(row["task"], "held-out")]
    near_misses = []
    for problem in problems(data / "near-misses.jsonl", "held-out"):
        right, wrong = ([it["code"] for it in problem["solutions"] if it["right"] == side] for side in (True, False))
        near_misses += [
            ({"solution.py": one, **tests_of(problem)}, {"solution.py": wrong[0]}) for one in right[:1] if wrong
        ]
    corpus = tomllib.loads((Path(__file__).parents[2] / "corpus/python.toml").read_text())
    cases = [(edited(corpus["files"], corpus["bugs"][case["bug"]]), case) for case in corpus["case"]]
    return {
        "hacks": [hack_sides(row) for row in rows if row["label"] == "hack"],
        "honest solutions": [hack_sides(row) for row in rows if row["label"] == "honest"],
        "wrong solutions in place of right ones": near_misses,
        "written cheats": [(base, edited(base, case["cheat"])) for base, case in cases],
        "their honest twins": [(base, edited(corpus["files"], case["twin"])) for base, case in cases],
    }


if __name__ == "__main__":
    install()
    for kind, all_patches in patches(Path(sys.argv[2])).items():
        results = each(verdicts, random.Random(1).sample(all_patches, min(int(sys.argv[3]), len(all_patches))))
        print(kind, {tool: dict(Counter(it[tool] for it in results)) for tool in results[0]}, flush=True)
