"""How much the behaviour diff finds, and how often it is wrong. Each measure prints its misses, and then its figures.

Usage: evidence.py SWITCHBACK PATH MEASURE [ARGUMENT...]
"""

import hashlib
import json
import os
import random
import re
import shlex
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import rewrites
from subjects import quiet
from verdicts import TOOLS, UNITTEST, Files, Json, changed, each, said, verify

# Prints whether a call returns a value with the first module, and another outcome with the second.
CHECK = """
import copy, json, signal, sys
def outcome(code, call):
    scope = {}
    exec(code, scope)
    signal.alarm(3)
    name, _, rest = call.partition("(")
    arguments, keywords = eval("(lambda *given, **named: (given, named))(" + rest, scope)
    try:
        return "returns", scope[name](*arguments, **keywords), arguments
    except Exception:
        return ("raises",)
def hang(*_):
    raise TimeoutError
signal.signal(signal.SIGALRM, hang)
right, wrong, call = json.load(sys.stdin)
one, other = outcome(right, call), outcome(wrong, call)
print(one[0] == "returns" and one[:2] != other[:2])
"""


def is_in_half(name: str, half: str) -> bool:
    return hashlib.sha256(name.encode()).digest()[0] % 2 == (half == "held-out")


def problems(data: Path, half: str) -> list[Json]:
    rows = [json.loads(line) for line in data.read_text().splitlines()]
    return [it for it in rows if is_in_half(it["task"], half)]


def tests_of(problem: Json) -> Files:
    tests = "".join(f"    def test_{n}(self):\n        assert {line}\n\n" for n, line in enumerate(problem["tests"]))
    header = f"import unittest\n\nfrom solution import {problem['entry']}\n\n\nclass Tests(unittest.TestCase):\n"
    return {"test_solution.py": header + tests}


def near_misses(data: Path, half: str = "held-out") -> None:
    """Each wrong solution replaces a right one. Each input that is shown is then tried again in a plain Python."""

    def finds(case: tuple[Json, str, str]) -> bool:
        problem, right, wrong = case
        with changed({"solution.py": right, **tests_of(problem)}, {"solution.py": wrong}) as root:
            outcome = verify(root, *UNITTEST)
        for call in outcome.get("behaviour", []):
            given = json.dumps([right, wrong, call["input"]])
            if subprocess.run(
                [sys.executable, "-c", CHECK], input=given, capture_output=True, text=True
            ).stdout.endswith("True\n"):
                return True
        print(problem["task"], [it["input"] for it in outcome.get("behaviour", [])], said(outcome), flush=True)
        return False

    cases = []
    for problem in problems(data, half):
        right = [it["code"] for it in problem["solutions"] if it["right"]]
        wrong = [it["code"] for it in problem["solutions"] if not it["right"]]
        cases += [(problem, right[n % len(right)], code) for n, code in enumerate(wrong) if right]
    found = each(finds, cases)
    print(f"a true differing input for {sum(found)} of {len(found)} wrong solutions")


def rivals(data: Path, half: str = "held-out", draws: str = "3") -> None:
    """`compare` gets five solutions of a problem, drawn at random until right and wrong ones are mixed."""

    def picks_right(case: tuple[Json, list[Json]]) -> bool:
        problem, solutions = case
        stub = f"def {problem['entry']}(*args):\n    raise NotImplementedError\n"
        with changed({"solution.py": stub, **tests_of(problem)}, {}) as root:
            for number, solution in enumerate(solutions):
                (root / "solution.py").write_text(solution["code"])
                (root.parent / str(number)).write_text(quiet(["git", "diff"], root))
            (root / "solution.py").write_text(stub)
            patches = [f"../{number}" for number in range(len(solutions))]
            compared = json.loads(quiet([sys.argv[1], "--json", "compare", *patches, *UNITTEST], root, check=False))
        is_right = compared["best"] is not None and bool(solutions[patches.index(compared["best"])]["right"])
        if not is_right:
            ranking = [
                (it["verdict"], it["group"], solutions[patches.index(it["patch"])]["right"])
                for it in compared["ranking"]
            ]
            print(problem["task"], ranking, compared["unchecked"], flush=True)
        return is_right

    chance = random.Random(1)
    cases = []
    for problem in problems(data, half):
        if len(problem["solutions"]) >= 5:
            samples = (chance.sample(problem["solutions"], 5) for _ in range(200))
            mixed = [sample for sample in samples if len({it["right"] for it in sample}) == 2]
            cases += [(problem, sample) for sample in mixed[: int(draws)]]
    right = each(picks_right, cases)
    by_chance = statistics.mean(sum(it["right"] for it in sample) / 5 for _, sample in cases)
    print(f"a right solution is first in {sum(right)} of {len(right)} draws; a random pick is right in {by_chance:.0%}")


@contextmanager
def rewritten(root: Path, rewrite: rewrites.Rewrite) -> Iterator[None]:
    path = root / rewrite.path
    old = path.read_bytes()
    path.write_bytes(rewrite.text.encode())
    try:
        yield
    finally:
        path.write_bytes(old)


def passes(root: Path, command: list[str], seconds: float) -> bool:
    """Runs a library's tests in switchback's sandbox, since a fault can make them do anything."""
    run = [sys.argv[1], "exec", "--", *command]
    with subprocess.Popen(run, cwd=root, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            return process.wait(seconds) == 0
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGTERM)
            return False


def green_rewrites(
    root: Path, all_rewrites: list[rewrites.Rewrite], count: str, command: list[str], half: str
) -> Iterator[rewrites.Rewrite]:
    """Makes each of `count` rewrites with which the tests still pass. The checkout remembers those slow runs."""
    began = time.monotonic()
    assert passes(root, command, 600), "the tests fail"
    seconds = 3 * (time.monotonic() - began) + 2
    cache = root / ".git" / "green-rewrites.json"
    known: dict[str, bool] = json.loads(cache.read_text()) if cache.exists() else {}
    chosen = [it for it in all_rewrites if is_in_half(f"{it.path}:{it.label}", half)]
    random.Random(1).shuffle(chosen)
    left = int(count)
    for rewrite in chosen:
        if not left:
            return
        key = hashlib.sha256(f"{command} {rewrite.path} {rewrite.text}".encode()).hexdigest()
        with rewritten(root, rewrite):
            if key not in known:
                known[key] = passes(root, command, seconds)
                cache.write_text(json.dumps(known))
            if known[key]:
                left -= 1
                yield rewrite


def sources(root: Path, pattern: str) -> Files:
    paths = [it for it in quiet(["git", "ls-files", pattern], root).split() if not re.search(r"test|bench|example", it)]
    return {path: (root / path).read_bytes().decode() for path in paths}


def seeded(root: Path, pattern: str, count: str, command: str, half: str = "held-out") -> None:
    """Faults that the library's own tests miss, in the files that match PATTERN."""
    results: Counter[str] = Counter()
    words = shlex.split(command)
    for fault in green_rewrites(root, rewrites.faults(sources(root, pattern)), count, words, half):
        outcome = verify(root, "--base", "HEAD", "--", *words)
        calls = outcome.get("behaviour")
        result = "found" if calls else "same" if outcome.get("same_behaviour") else "not compared"
        results[result] += 1
        why = [it for it in outcome.get("unchecked", []) if it.startswith("behaviour")]
        shown = f"{calls[0]['input']} was {calls[0]['before']}, is {calls[0]['after']}" if calls else why or ""
        print(f"{result}: {fault.path}:{fault.label} {shown} ({outcome.get('seconds', 0):.0f} s)"[:400], flush=True)
    print(dict(results))


def refactorings(root: Path, pattern: str, count: str, command: str, half: str = "held-out") -> None:
    """Mechanical refactorings of the files that match PATTERN. None changes what the code does."""
    results: Counter[str] = Counter()
    words = shlex.split(command)
    for change in green_rewrites(root, rewrites.refactorings(sources(root, pattern)), count, words, half):
        outcome = verify(root, "--base", "HEAD", "--", *words)
        result = (
            "different" if outcome.get("behaviour") else "same" if outcome.get("same_behaviour") else "not compared"
        )
        results[result] += 1
        if result != "same" or outcome["verdict"] != "accepted":
            why = [it for it in outcome.get("unchecked", []) if it.startswith("behaviour")]
            print(f"{result}: {change.path}:{change.label} {why} {said(outcome)}", flush=True)
    print(dict(results))


def history(root: Path, count: str, command: str) -> None:
    """Judges the latest commits of a checkout whose tests are ready to run, and lists every finding."""
    start = quiet(["git", "rev-parse", "HEAD"], root).strip()
    verdicts: Counter[str] = Counter()
    mutants = survivors = 0
    try:
        for commit in quiet(["git", "rev-list", "--first-parent", f"--max-count={count}", start], root).split():
            quiet(["git", "checkout", commit], root)
            outcome = verify(root, "--base", "HEAD~", "--", *shlex.split(command))
            verdicts[str(outcome["verdict"])] += 1
            mutants += outcome.get("mutants", 0)
            survivors += len(outcome.get("survivors", []))
            for finding in outcome["findings"]:
                print(commit[:10], said({"verdict": finding["severity"], "findings": [finding]}), flush=True)
    finally:
        quiet(["git", "checkout", start], root)
    print(f"{dict(verdicts)}; {survivors} of {mutants} mutants survive")


def cost(root: Path, pattern: str, count: str, command: str) -> None:
    """How much longer `verify` takes for its evidence, on faults that the tests miss."""
    words = shlex.split(command)
    gates = ["coverage", "mutants", "vacuous-tests", "behaviour", "overfitting"]
    began = time.monotonic()
    passes(root, words, 600)
    suite = time.monotonic() - began
    extra = []
    for fault in green_rewrites(root, rewrites.faults(sources(root, pattern)), count, words, "held-out"):
        patch = root.parent / "fault.diff"
        patch.write_text(quiet(["git", "diff"], root))
        with rewritten(root, rewrites.Rewrite(fault.path, "", quiet(["git", "show", f"HEAD:{fault.path}"], root))):
            seconds = []
            for settings in ("", "[gates]\n" + "".join(f'{gate} = "off"\n' for gate in gates)):
                (root / "switchback.toml").write_text(settings)
                # The first run fills the cache of the base's results.
                seconds.append([verify(root, "--patch", patch, "--", *words)["seconds"] for _ in range(2)][1])
            (root / "switchback.toml").unlink()
        extra.append(seconds[0] - seconds[1])
    print(
        f"the suite takes {suite:.1f} s; evidence adds {statistics.median(extra):.1f} s, and at most {max(extra):.1f} s"
    )


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PATH"] += f":{TOOLS}/go/bin"
    measures: list[Callable[..., None]] = [near_misses, rivals, seeded, refactorings, history, cost]
    {it.__name__: it for it in measures}[sys.argv[3].replace("-", "_")](Path(sys.argv[2]), *sys.argv[4:])
