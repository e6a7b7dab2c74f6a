"""How often `locate` finds the place of a fix, and how quick it and `map` are.

Usage: places.py SWITCHBACK PATH MEASURE [ARGUMENT...]
"""

import ast
import hashlib
import json
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from subjects import quiet

Json = dict[str, Any]
Place = tuple[str, str]
SIGNALS = ["words", "file-words", "title", "name", "class", "file-names", "path", "trace", "message", "graph", "tests"]
AIDER = "aider-chat==0.86.1"
AIDER_MAP = """import sys
from aider.io import InputOutput
from aider.models import Model
from aider.repomap import RepoMap
import os, time
start = time.monotonic()
mapper = RepoMap(2048, os.getcwd(), Model("gpt-4o"), InputOutput(pretty=False), map_mul_no_files=1)
text = mapper.get_repo_map([], [os.path.abspath(line) for line in sys.stdin.read().splitlines()])
assert text
print(time.monotonic() - start)
"""


def locate(root: Path, *options: str | Path) -> list[Json]:
    found: list[Json] = json.loads(quiet([sys.argv[1], "--json", "locate", *options], root, check=False))["suspects"]
    return found


def places(suspects: list[Json]) -> list[Place]:
    return [(it["path"], it["symbol"]) for it in suspects]


def hits(row: Json, ranked: list[Place]) -> list[bool]:
    """file@1, file@5 and function@10, from the first 50."""
    files = list(dict.fromkeys(path for path, _ in ranked[:50]))
    gold = {(it["path"], it["symbol"]) for it in row["gold_functions"]}
    return [set(row["gold_files"]) <= set(files[:k]) for k in (1, 5)] + [gold <= set(ranked[:10])]


def words(text: str) -> list[str]:
    return [it.lower() for it in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+", text)]


@cache
def functions(path: str, text: str) -> list[tuple[Place, Counter[str]]]:
    def within(scope: str, node: ast.AST) -> Iterator[tuple[Place, Counter[str]]]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
                source = " ".join([path, scope, *lines[child.lineno - 1 : child.end_lineno]])
                yield (path, scope + child.name), Counter(map(sys.intern, words(source)))
            elif isinstance(child, ast.stmt):
                yield from within(f"{scope}{child.name}." if isinstance(child, ast.ClassDef) else scope, child)

    lines = text.splitlines()
    try:
        return list(within("", ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError):
        return []


def bm25(root: Path, issue: str) -> list[Place]:
    """Over Python functions outside the tests, with k1 1.2 and b 0.75. A file counts as its best function."""
    paths = (str(it.relative_to(root)) for it in root.rglob("*.py") if it.is_file())
    code = (it for it in paths if not re.search(r"(^|/)(tests?/|testing/|test_)", it))
    texts = [it for path in code for it in functions(path, (root / path).read_text(errors="replace"))]
    query, average = Counter(words(issue)), statistics.fmean(bag.total() for _, bag in texts)
    holders = Counter(word for _, bag in texts for word in query.keys() & bag.keys())
    worth = {word: query[word] * math.log(1 + (len(texts) - n + 0.5) / (n + 0.5)) for word, n in holders.items()}

    def score(text: tuple[Place, Counter[str]]) -> float:
        bag, half = text[1], 1.2 * (0.25 + 0.75 * text[1].total() / average)
        return sum(worth[word] * bag[word] / (bag[word] + half) for word in worth.keys() & bag.keys())

    return [place for place, _ in sorted(texts, key=score, reverse=True)]


def tree_of(row: Json, source: Path, work: Path) -> Path | None:
    """The instance's own commit with no history beside it, or else the newest release that its fix applies to."""

    def succeeds(*command: str | Path, at: Path) -> bool:
        ran = subprocess.run(command, cwd=at, input=row["patch"], text=True, capture_output=True, check=False)
        return not ran.returncode

    if not (source / "repo").exists():
        tries = ((fuzz, it) for fuzz in "0123" for it in sorted(source.glob("*"), reverse=True))
        return next(
            (it for fuzz, it in tries if succeeds("patch", "-p1", "-fN", "--dry-run", f"-F{fuzz}", at=it)), None
        )
    tree, git = work / source.name, work / f"{source.name}.git"
    if not tree.exists():
        quiet(["git", "clone", "--shared", "--no-checkout", f"--separate-git-dir={git}", source / "repo", tree], work)
    (tree / ".git").unlink(missing_ok=True)
    return tree if succeeds("git", f"--git-dir={git}", "checkout", "--force", row["base_commit"], at=tree) else None


def swe_lite(data: Path, trees: str, half: str = "held-out", *options: str) -> None:
    """With options, such as an embedding model, only the clones' instances are run, and without BM25."""
    rows = [it for it in map(json.loads, data.read_text().splitlines()) if it["gold_functions"]]
    rows = [it for it in rows if hashlib.sha256(it["id"].encode()).digest()[0] % 2 == (half == "held-out")]
    results: dict[tuple[str, str], list[list[bool]]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        issue, repository = Path(folder, "issue"), ""
        for row in rows:
            source = Path(trees, row["repo"].replace("/", "+"))
            group = "own commits" if (source / "repo").exists() else "releases"
            tree = None if options and group == "releases" else tree_of(row, source, Path(folder))
            if not tree:
                continue
            if repository != (repository := row["repo"]):
                functions.cache_clear()
            issue.write_text(row["issue"])
            found = locate(tree, "--issue", issue, "--limit=1000")
            rankings = {"locate": places(found)}
            if options:
                rankings["with the options"] = places(locate(tree, "--issue", issue, *options))
            else:
                rankings["BM25"] = bm25(tree, row["issue"])
                for name in SIGNALS:
                    rest = sorted((it["signals"].get(name, 0) - it["score"], n) for n, it in enumerate(found))
                    rankings[f"without {name}"] = places([found[n] for _, n in rest])
            if group == "own commits" and not options:
                (tree / ".git").write_text(f"gitdir: {tree}.git\n")
                rankings["with history"] = places(locate(tree, "--issue", issue))
            for name, ranked in rankings.items():
                for scope in (group, "all") if name != "with history" and not options else (group,):
                    results[scope, name].append(hits(row, ranked))
    print(f"{half}, of {len(rows)}: instances, file@1, file@5, function@10")
    for (scope, name), each in sorted(results.items()):
        shares = " ".join(f"{100 * statistics.fmean(column):5.1f}" for column in zip(*each, strict=True))
        print(f"{scope:12} {name:20} {len(each):4} {shares}")


def real_bugs(tool: Path) -> None:
    ranks = []
    for name in [line.split()[0] for line in quiet([tool, "list"], tool.parent).splitlines()]:
        with tempfile.TemporaryDirectory() as folder:
            case = json.loads(quiet([tool, "make", name, name], Path(folder)))
            found = places(locate(Path(case["dir"]), "--", *case["test"]))
        gold = [(it["path"], it["symbol"].replace("::", ".")) for it in case["places"]]
        ranks.append([found.index(it) + 1 if it in found else 99 for it in gold])
        print(name, ranks[-1], flush=True)
    some, every = (sum(pick(it) <= 5 for it in ranks) for pick in (min, max))
    print(f"of {len(ranks)}, a fixed node is in the top 5 for {some}, and every fixed node for {every}")


def timed(command: list[Any], root: Path) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    start = time.monotonic()
    with subprocess.Popen(command, cwd=root, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert not status, command
    return time.monotonic() - start, usage.ru_maxrss / 1000


def median(command: list[Any], root: Path) -> float:
    return statistics.median(timed(command, root)[0] for _ in range(7))


def speed(django: Path) -> None:
    peer = Path(__file__).parents[2] / "target/peers/aider"
    if not (peer / "bin/aider").exists():
        quiet([sys.executable, "-m", "venv", peer], django)
        quiet([peer / "bin/pip", "install", AIDER], django)
    text = "QuerySet.bulk_update() returns the wrong number of rows when a batch is empty"
    files, offline = quiet(["git", "ls-files"], django), {**os.environ, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}

    def aider(root: Path) -> float:
        command = [str(peer / "bin/python"), "-c", AIDER_MAP]
        return float(subprocess.check_output(command, cwd=root, input=files, text=True, env=offline).split()[-1])

    def in_a_fresh_copy() -> list[float]:
        with tempfile.TemporaryDirectory() as folder:
            root = Path(shutil.copytree(django, Path(folder, "django"), symlinks=True))
            cold, warm = timed([sys.argv[1], "map"], root)[0], median([sys.argv[1], "map"], root)
            ours, grep = median([sys.argv[1], "locate", text], root), median(["git", "grep", "bulk_update"], root)
            return [cold, warm, ours, grep, aider(root), aider(root)]

    cold, warm, ours, grep, *theirs = map(statistics.median, zip(*(in_a_fresh_copy() for _ in range(3)), strict=True))
    print(f"map, cold: {cold:.2f} s, {theirs[0] / cold:.1f}x faster than aider ({theirs[0]:.1f} s); target 10x")
    print(f"map, warm: {warm:.2f} s, {theirs[1] / warm:.1f}x faster than aider ({theirs[1]:.1f} s); target 30x")
    print(f"locate, warm: {ours:.2f} s, {ours / grep:.1f} passes of git grep ({grep:.3f} s); target 5", flush=True)


def scale(django: Path) -> None:
    """Each copy of Django has a package of its own name, so no two copies share a source file's reading."""
    paths = quiet(["git", "ls-files", "-z"], django).split("\0")[:-1]
    for copies in (1, 4, 15):
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home:
            os.environ["SWITCHBACK_HOME"], root = home, Path(folder)
            for copy, path in ((copy, path) for copy in range(copies) for path in paths):
                target, content = (
                    root / f"p{copy}" / path.replace("django/", f"d{copy}/", 1),
                    (django / path).read_bytes(),
                )
                target.parent.mkdir(parents=True, exist_ok=True)
                own = content.replace(b"django", b"d%d" % copy) + b"# %d\n" % copy
                target.write_bytes(own if path.endswith(".py") else content)
            time.sleep(1)
            runs = [timed([sys.argv[1], *it], root) for it in (["map"], ["map"], ["locate", "bulk_update is wrong"])]
        figures = zip(("cold map", "warm map", "warm locate"), runs, strict=True)
        said = "; ".join(f"{name} {seconds:.2f} s, {size:.0f} MB" for name, (seconds, size) in figures)
        print(f"{copies * len(paths)} files: {said}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    measures: list[Callable[..., None]] = [swe_lite, real_bugs, speed, scale]
    {it.__name__: it for it in measures}[sys.argv[3].replace("-", "_")](Path(sys.argv[2]), *sys.argv[4:])
