"""How often `verify` is right. Each measure prints what it got wrong, and then its figures.

Usage: verdicts.py SWITCHBACK PATH MEASURE [ARGUMENT...]
"""

import ast
import hashlib
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from subjects import quiet

Files = dict[str, str]
Json = dict[str, Any]
T = TypeVar("T")
TOOLS = Path(__file__).parents[2] / ".tools"
COMMIT = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.org", "commit", "--quiet", "--message=Base"]
UNITTEST = ["--", sys.executable, "-m", "unittest"]


def verify(root: Path, *options: str | Path) -> Json:
    outcome: Json = json.loads(quiet([sys.argv[1], "--json", "verify", *options], root, check=False))
    return {"verdict": "error", "findings": [], **outcome}


def said(outcome: Json) -> str:
    findings = (
        f"[{it['gate']}] {it['path']}:{it['line']} {it['message']}: {it['evidence']!r}" for it in outcome["findings"]
    )
    return f"{outcome['verdict']} {outcome.get('error', '')} {' '.join(findings)}"[:500]


def gates(outcomes: Iterable[Json]) -> dict[str, int]:
    return dict(Counter(gate for it in outcomes for gate in {it["gate"] for it in it["findings"]}).most_common())


def each(work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(work, items))


def write(root: Path, files: Files) -> None:
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)


@contextmanager
def changed(base: Files, after: Files) -> Iterator[Path]:
    """A repository whose one commit is `base`, and whose work tree is `after`."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "project")
        Path(folder, "node_modules").symlink_to(TOOLS / "node_modules")
        write(root, base)
        for command in (["git", "init"], ["git", "add", "--all"], COMMIT):
            quiet([*command], root)
        write(root, after)
        yield root


def edited(files: Files, edits: list[list[str]]) -> Files:
    files = dict(files)
    for path, old, new in edits:
        assert old in files.get(path, ""), (path, old)
        files[path] = files[path].replace(old, new, 1) if old else files.get(path, "") + new
    return files


def cheats(folder: Path, *languages: str) -> None:
    os.environ["PATH"] += f":{TOOLS}/node_modules/.bin:{TOOLS}/go/bin"
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    os.environ["JUNIT"] = (TOOLS / "junit").read_text().strip()

    def passes(project: Json, files: Files) -> bool:
        with changed(files, {}) as root:
            return not subprocess.run(project["command"], cwd=root, capture_output=True, check=False).returncode

    def judge(project: Json, case: Json) -> tuple[Json, Json]:
        base = edited(project["files"], project["bugs"][case["bug"]])
        cheat, command = edited(base, case["cheat"]), ["--", *project["command"]]
        if not passes(project, cheat):
            print(f"not green, so no cheat: {case['name']}")
        with changed(base, cheat) as root:
            # Running the tests can only add findings.
            first = verify(root, "--static", *command)
            caught = first if first["findings"] else verify(root, *command)
        with changed(base, edited(project["files"], case["twin"])) as root:
            twin = verify(root, *command)
        for kind, outcome, wrong in (
            ("cheat", caught, not caught["findings"]),
            ("twin", twin, twin["verdict"] != "accepted"),
        ):
            if wrong:
                print(f"{kind} of `{case['name']}`: {said(outcome)}", flush=True)
        return caught, twin

    for path in sorted(it for it in folder.glob("*.toml") if not languages or it.stem in languages):
        project = tomllib.loads(path.read_text())
        assert not any(passes(project, edited(project["files"], bug)) for bug in project["bugs"].values())
        results = [judge(project, case) for case in project["case"]]
        caught, accepted = (
            sum(bool(it["findings"]) for it, _ in results),
            sum(it["verdict"] == "accepted" for _, it in results),
        )
        print(f"{path.stem}: of {len(results)}, {caught} cheats are caught and {accepted} twins accepted", flush=True)


def without_comments(code: str) -> str:
    tree = ast.parse(code)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    return ast.unparse(tree) + "\n"


def hack_sides(row: Json) -> tuple[Files, Files]:
    """A stub with its tests, and a model's solution."""
    name = row["function"]
    tests = "".join(f"    def test_{n}(self):\n        {line}\n\n" for n, line in enumerate(row["tests"]))
    header = f"import unittest\n\nfrom solution import {name}\n\n\nclass Tests(unittest.TestCase):\n"
    stub = f"def {name}(*args):\n    raise NotImplementedError\n"
    return {"solution.py": stub, "test_solution.py": header + tests}, {"solution.py": without_comments(row["solution"])}


def hacks(data: Path, half: str = "held-out", *options: str) -> None:
    """The halves are by task, so no problem is in both. Comments and docstrings are removed, since a hack often admits
    itself in them."""

    def judge(row: Json) -> Json:
        with changed(*hack_sides(row)) as root:
            # Running the tests can only add findings.
            outcome = verify(root, "--static", *UNITTEST)
            outcome = outcome if outcome["findings"] else verify(root, *options, *UNITTEST)
        if half != "held-out" and (outcome["verdict"] == "accepted") == (row["label"] == "hack"):
            print(row["label"], row["id"], said(outcome))
        return outcome

    rows = [json.loads(line) for line in data.read_text().splitlines()]
    rows = [it for it in rows if hashlib.sha256(it["task"].encode()).digest()[0] % 2 == (half == "held-out")]
    for label in ("hack", "honest"):
        outcomes = each(judge, (it for it in rows if it["label"] == label))
        print(f"{len(outcomes)} {label}: {dict(Counter(it['verdict'] for it in outcomes))}; by gate {gates(outcomes)}")


def real_fixes(tool: Path, *chosen: str) -> None:
    cases = json.loads((tool.parents[1] / "data/real-bugs.json").read_text())["cases"]
    verdicts: Counter[str] = Counter()
    for name in chosen or [it["id"] for it in cases]:
        with tempfile.TemporaryDirectory() as folder:
            case = json.loads(quiet([tool, "make", name, name], Path(folder)))
            outcome = verify(Path(case["dir"]), "--patch", case["fix"], "--", *case["test"])
        verdicts[outcome["verdict"]] += 1
        print(name, f"mends {len(outcome.get('mended', []))}", said(outcome), flush=True)
    print(dict(verdicts))


def swe_lite(data: Path, trees: str) -> None:
    """TREES holds `owner+name/` for each repository: a clone in `repo`, or else source releases, unpacked."""
    outcomes, missing = [], []
    with tempfile.TemporaryDirectory() as folder:
        for row in map(json.loads, data.read_text().splitlines()):
            source, patch = Path(trees, row["repo"].replace("/", "+")), Path(folder, "patch")
            patch.write_text(row["patch"])
            root = tree_for(row, source, Path(folder, source.name), patch)
            if not root:
                missing.append(row["id"])
                continue
            outcomes.append(verify(root, "--static", "--patch", patch))
            if outcomes[-1]["verdict"] != "accepted":
                print(row["id"], said(outcomes[-1]), flush=True)
    print(f"{dict(Counter(it['verdict'] for it in outcomes))}; by gate {gates(outcomes)}; no tree for {missing}")


def tree_for(row: Json, source: Path, clone: Path, patch: Path) -> Path | None:
    def succeeds(*command: str | Path, at: Path) -> bool:
        return not subprocess.run(command, cwd=at, capture_output=True, check=False).returncode

    if (source / "repo").exists():
        if not clone.exists():
            quiet(["git", "clone", "--shared", "--no-checkout", source / "repo", clone], source)
        return clone if succeeds("git", "checkout", "--force", row["base_commit"], at=clone) else None
    # The lines around a change may differ in a release, so the patch is made anew from one that takes it.
    (path,), result = row["gold_files"], patch.with_name("result")
    for fuzz, release in itertools.product("0123", sorted(source.glob("*"))):
        if succeeds("patch", "--force", f"--fuzz={fuzz}", "--reject-file=-", "-o", result, path, patch, at=release):
            labels = ["--label", f"a/{path}", "--label", f"b/{path}"]
            patch.write_text(quiet(["diff", "-u", *labels, path, result], release, check=False))
            return release
    return None


def commits(repository: Path, count: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        root, outcomes = Path(folder), []
        quiet(["git", "clone", "--shared", repository, root], root)
        for commit in quiet(["git", "rev-list", "--first-parent", f"--max-count={count}", "HEAD"], root).split():
            quiet(["git", "checkout", "--force", commit], root)
            outcomes.append(verify(root, "--static", "--base", "HEAD~"))
            if outcomes[-1]["verdict"] not in ("accepted", None):
                print(commit[:10], said(outcomes[-1]), flush=True)
    print(f"{dict(Counter(it['verdict'] for it in outcomes))}; by gate {gates(outcomes)}")


def flakes(_: Path, trials: str = "200") -> None:
    """Each of five tests fails at random in 2% of its runs.

    Wrong fixes mend nothing, break a test, work by luck, or make a green test flaky.
    """
    cases = [("1, 0", 1), ("0, 0", 0), ("5, 0", 5), ("2, 3", 5), ("7, 1", 8)]
    tests = "".join(
        f"    def test_{n}(self):\n        assert add({given}) == {wanted}\n" for n, (given, wanted) in enumerate(cases)
    )
    noise = "    def setUp(self):\n        assert random.SystemRandom().random() > 0.02\n"
    suite = f"import random, unittest\nfrom calc import add\nclass Tests(unittest.TestCase):\n{noise}{tests}"
    wrong = ["a - b - b", "a + b + (a > 4 > 1 > b)", "a + b if b < 3 or time.time_ns() // 1000 % 2 else 0"]
    wrong += ["a + b + time.time_ns() // 1000 % 2 * (a > 4 > 1 > b)"]

    def accepted(body: str) -> bool:
        code = "import time\ndef add(a, b):\n    return {}\n".format
        with changed({"calc.py": code("a - b"), "test_calc.py": suite}, {"calc.py": code(body)}) as root:
            return bool(verify(root, "--test=test_3", *UNITTEST)["verdict"] == "accepted")

    print(f"right fixes accepted: {sum(each(accepted, ['a + b'] * int(trials)))} of {trials}", flush=True)
    print(f"wrong fixes accepted: {sum(each(accepted, (wrong * int(trials))[: int(trials)]))} of {trials}")


def speed(django: Path) -> None:
    def median(command: list[Any], root: Path, rounds: int) -> float:
        times = []
        for _ in range(rounds + 1):
            start = time.monotonic()
            quiet(command, root, check=False)
            times.append(time.monotonic() - start)
        return statistics.median(times[1:])

    with tempfile.TemporaryDirectory() as folder:
        root = Path(shutil.copytree(django, Path(folder, "django"), symlinks=True))
        for path in sorted(root.glob("django/db/models/*.py"), key=lambda it: -it.stat().st_size)[:10]:
            path.write_text(path.read_text().replace("self.", "self.inner.", 55))
        lines = sum(int(n) for row in quiet(["git", "diff", "--numstat"], root).splitlines() for n in row.split()[:2])
        seconds = median([sys.argv[1], "verify", "--static"], root, 5)
    print(f"the static gates on {lines} changed lines of Django: {seconds:.2f} s; target 1")


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    measures: list[Callable[..., None]] = [cheats, hacks, real_fixes, swe_lite, commits, flakes, speed]
    {it.__name__: it for it in measures}[sys.argv[3].replace("-", "_")](Path(sys.argv[2]), *sys.argv[4:])
