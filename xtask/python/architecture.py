"""`check` beside import-linter, dependency-cruiser and scb-check, and the cost of `drift`.

Usage: architecture.py SWITCHBACK CLONE FOLDER [imports]

FOLDER is the clone's Python package, or its TypeScript sources. With `imports`, only those are compared.
It works in a clone of its own. scb-check needs Python 3.12, which micromamba installs.
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from subjects import quiet

SWITCHBACK, CLONE, FOLDER = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
PEERS = Path(tempfile.gettempdir()) / "switchback-bench" / "architecture"
TESTS = r"\.(test|spec)\.|(^|/)(tests|__tests__|__mocks__)/|(^|/)(test[-_][^/]*|[^/]*[-_]test|tests?|conftest)\.\w+$"
Pairs = set[tuple[str, str]]


def install() -> None:
    if not (PEERS / "node_modules/.bin/depcruise").exists():
        quiet(["micromamba", "create", "--yes", "--prefix", PEERS, "-c", "conda-forge", "python=3.12", "pip"], CLONE)
        quiet([PEERS / "bin/pip", "install", "import-linter==2.18", "scb-check==0.2.0"], CLONE)
        quiet(["npm", "install", "--prefix", PEERS, "dependency-cruiser@17", "typescript@5.9.3"], CLONE)


def seconds(command: list[str | Path], root: Path, before: Callable[[], object] = lambda: None) -> float:
    def once() -> float:
        before()
        start = time.monotonic()
        subprocess.run(command, cwd=root, capture_output=True, check=False)
        return time.monotonic() - start

    return statistics.median(once() for _ in range(5))


def ours(root: Path, layers: list[Path]) -> Pairs:
    """The imports that go straight to a higher layer."""
    (root / "switchback.toml").write_text(f"[architecture]\nlayers = {json.dumps([str(it) for it in layers])}\n")
    findings = json.loads(quiet([SWITCHBACK, "--json", "check", "--all"], root, check=False))["findings"]
    chains = [it["evidence"].split(" imports ") for it in findings if it["gate"] == "layers"]
    return {(it[0], it[1]) for it in chains if len(it) == 2}


def import_linter(root: Path, layers: list[Path]) -> tuple[Pairs, list[str | Path]]:
    names = "".join(f"\n  {FOLDER.name}.{it.stem}" for it in layers)
    contract = f"[importlinter:contract:1]\nname = Layers\ntype = layers\nlayers = {names}\n"
    (root / ".importlinter").write_text(f"[importlinter]\nroot_package = {FOLDER.name}\n{contract}")
    command: list[str | Path] = ["env", "COLUMNS=999", f"PYTHONPATH={FOLDER.parent}", PEERS / "bin/lint-imports"]

    def path(module: str) -> str:
        stem = FOLDER.parent / module.replace(".", "/")
        return f"{stem}/__init__.py" if (root / stem).is_dir() else f"{stem}.py"

    direct = re.findall(r"^- (\S+) -> (\S+) \(.*\)\n\n", quiet(command, root, check=False), re.MULTILINE)
    return {(path(a), path(b)) for a, b in direct}, command


def dependency_cruiser(root: Path, layers: list[Path]) -> tuple[Pairs, list[str | Path]]:
    names = [f"^{re.escape(str(it))}(/|$)" for it in layers]
    rules = [{"name": "up", "from": {"path": it}, "to": {"path": names[:at]}} for at, it in enumerate(names) if at]
    options = {"tsPreCompilationDeps": True, "exclude": TESTS, "doNotFollow": "node_modules"}
    (root / ".dependency-cruiser.json").write_text(json.dumps({"forbidden": rules, "options": options}))
    command: list[str | Path] = [PEERS / "node_modules/.bin/depcruise", FOLDER, "--output-type", "json"]
    violations = json.loads(quiet(command, root, check=False))["summary"]["violations"]
    return {(it["from"], it["to"]) for it in violations}, command


def forget(root: Path) -> None:
    for folder in (Path(os.environ["SWITCHBACK_HOME"]), root / ".import_linter_cache"):
        shutil.rmtree(folder, ignore_errors=True)


def compare_imports(root: Path, is_python: bool) -> None:
    """Each entry of the folder is a layer. Both orders together make every import between two of them a breach."""
    mark = "__init__.py" if is_python else "**/*.ts"
    layers = [it for it in sorted((root / FOLDER).iterdir()) if it.suffix in (".py", ".ts") or any(it.glob(mark))]
    layers = [it.relative_to(root) for it in layers if it.stem != "__init__" and not re.search(TESTS, it.name)]
    peer = import_linter if is_python else dependency_cruiser
    mine, theirs = ours(root, layers[::-1]), peer(root, layers[::-1])[0]
    more, command = peer(root, layers)
    mine, theirs = mine | ours(root, layers), theirs | more
    print(f"{peer.__name__}, {len(layers)} layers: {len(mine & theirs)} breaches in common")
    print(f"  only switchback: {sorted(mine - theirs)}\n  only the peer: {sorted(theirs - mine)}")
    for name, before in (("cold", lambda: forget(root)), ("warm", lambda: None)):
        own, other = seconds([SWITCHBACK, "check", "--all"], root, before), seconds(command, root, before)
        print(f"  {name}: {own:.2f} s against {other:.2f} s, {other / own:.1f}x")


def compare_erosion(root: Path, work: Path) -> None:
    """On a copy of the folder without its tests, which scb-check would measure."""
    sources = work / "sources"
    shutil.copytree(root / FOLDER, sources / FOLDER.name)
    for path in [it for it in sources.rglob("*") if it.is_file()]:
        if path.suffix not in (".py", ".ts") or re.search(TESTS, str(path.relative_to(sources))):
            path.unlink()
    command: list[str | Path] = [PEERS / "bin/scb-check", "check", ".", "--report"]
    complaints = subprocess.run(command, cwd=sources, capture_output=True, text=True, check=False).stderr
    unread = set(re.findall(r"failed to parse `(.*?)`", complaints))
    for name in unread:
        (sources / name).unlink()
    theirs = json.loads(quiet(command, sources, check=False))
    mine = json.loads(quiet([SWITCHBACK, "--json", "check", "--all"], sources, check=False))["measures"]["after"]
    print(f"scb-check, without the {len(unread)} files that it cannot parse:")
    for name, key in (("erosion", "erosion"), ("functions", "total_functions"), ("lines", "total_loc")):
        print(f"  {name}: {mine[name]:.6g} against {theirs[key]:.6g}")
    print(f"  cloned lines: {mine['cloned_lines']} against {theirs['clone_loc']}")
    own, other = seconds([SWITCHBACK, "check", "--all"], sources, lambda: forget(root)), seconds(command, sources)
    print(f"  cold: {own:.2f} s against {other:.2f} s, {other / own:.1f}x")


def main() -> None:
    install()
    with tempfile.TemporaryDirectory() as work:
        root = Path(work) / "clone"
        quiet(["git", "clone", CLONE, root], CLONE)
        compare_imports(root, (root / FOLDER / "__init__.py").exists())
        if sys.argv[4:] == ["imports"]:
            return
        compare_erosion(root, Path(work))
        commands: list[list[str | Path]] = [[SWITCHBACK, "check"], [SWITCHBACK, "drift", "--last", "500"]]
        cold, drift = (seconds(it, root, lambda: forget(root)) for it in commands)
        print(f"drift over 500 commits: {drift:.2f} s, {drift / cold:.1f}x a cold check of {cold:.2f} s")


main()
