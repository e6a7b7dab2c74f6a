"""Uses switchback on real projects as a new user would: `init`, a harmless change, a breaking one, and a fix of that.

Usage: projects.py SWITCHBACK LIST FOLDER [NAME...]

LIST is a file like xtask/projects.toml. Each project is set up in FOLDER once, and used again by later runs.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from subjects import crate, quiet, source_release

Json = dict[str, Any]
TOOLS = Path(__file__).parents[2] / ".tools"
DEBIAN = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian bookworm main"
BACKENDS = os.environ.get("BACKENDS", "overlay portable").split()


def unpacked(pattern: str, work: Path) -> Path:
    (work / "out").mkdir()
    quiet(["tar", "-xf", next(work.glob(pattern)), "-C", "out"], work)
    return next((work / "out").iterdir())


def from_npm(package: str, work: Path) -> Path:
    quiet(["npm", "pack", package], work)
    return unpacked("*.tgz", work)


def apt(kind: str, words: list[str], work: Path) -> None:
    """Runs apt-get on lists of its own, so that it needs no root and changes nothing on this machine."""
    (work / "lists/partial").mkdir(parents=True)
    (work / "sources.list").write_text(f"{kind} {DEBIAN}\n")
    places = {"Etc::sourcelist": work / "sources.list", "Etc::sourceparts": "-", "State::lists": work / "lists"}
    options = [f"-oDir::{name}={value}" for name, value in (places | {"Cache": work}).items()]
    for command in (["update"], words):
        quiet(["apt-get", *options, *command], work)


def from_debian_source(package: str, work: Path) -> Path:
    apt("deb-src", ["source", "--download-only", "--tar-only", package], work)
    return unpacked("*.orig.tar.*", work)


def from_debian_go(package: str, work: Path) -> Path:
    apt("deb", ["download", package], work)
    quiet(["dpkg", "--extract", next(work.glob("*.deb")), "out"], work)
    return next(work.glob("out/usr/share/gocode/src/*/*/*"))


SOURCES: dict[str, Callable[[str, Path], Path]] = {
    "pypi": source_release,
    "npm": from_npm,
    "crate": lambda package, work: crate(package.split("@")[0], package.split("@")[1], work),
    "debian-source": from_debian_source,
    "debian-go": from_debian_go,
    "folder": lambda path, _: Path(path),
}


def commit(root: Path) -> None:
    quiet(["git", "add", "--all"], root)
    quiet(["git", "-c", "user.name=trial", "-c", "user.email=trial@example.org", "commit", "--message=Step"], root)


def set_up(project: Json, root: Path) -> None:
    """Leaves a checkout of the project as it was published, with its dependencies installed."""
    if not (root / ".git/refs/tags/published").exists():
        shutil.rmtree(root, ignore_errors=True)
        [kind] = SOURCES.keys() & project.keys()
        with tempfile.TemporaryDirectory() as work:
            shutil.copytree(SOURCES[kind](project[kind], Path(work)), root, symlinks=True)
        quiet(["git", "init", "--initial-branch=main"], root)
        # A published package has no .gitignore.
        (root / ".git/info/exclude").write_text(".venv\nnode_modules\ntarget\n__pycache__\n*.egg-info\n*.so\n/build\n")
        quiet(["sh", "-ec", project.get("setup", "")], root)
        commit(root)
        quiet(["git", "tag", "published"], root)
    quiet(["git", "reset", "--hard", "published"], root)


def edit(root: Path, change: list[str]) -> None:
    path, old, new = change
    text = (root / path).read_bytes()
    assert old.encode() in text, f"{path} has no `{old}`"
    (root / path).write_bytes(text.replace(old.encode(), new.encode(), 1))


def green(result: Json) -> int:
    return sum(suite["green"] for suite in result.get("suites", []))


def log_of(root: Path, step_name: str) -> Path:
    return root.with_name(f"{root.name}.{step_name.replace(' ', '-')}.json")


def named_tests(verdict: Json) -> list[str]:
    """The options that name the tests which the bug breaks, if others are red without it."""
    messages = [finding["message"] for finding in verdict.get("findings", []) if verdict["already_red"]]
    return [f"--test={message.removeprefix('it breaks ')}" for message in messages if message.startswith("it breaks ")]


def step(root: Path, name: str, words: list[str], is_right: Callable[[Json], bool]) -> bool:
    began = time.monotonic()
    ran = subprocess.run([sys.argv[1], "--json", *words], cwd=root, capture_output=True, text=True, check=False)
    result = json.loads(ran.stdout)
    log = log_of(root, name)
    log.write_text(ran.stdout)
    remark = "" if is_right(result) else f"  WRONG: see {log}"
    outcome = result.get("verdict") or result.get("status") or f"{green(result)} green"
    print(f"{root.name:22}{name:20}{outcome:12}{time.monotonic() - began:5.0f} s{remark}", flush=True)
    return is_right(result)


def trial(project: Json, root: Path) -> bool:
    set_up(project, root)
    results = [step(root, "init", ["init", "--force"], lambda result: green(result) > 0)]
    if not results[0]:
        return False
    for lines in project.get("settings", []):
        edit(root, ["switchback.toml", *lines])
    commit(root)
    quiet([sys.argv[1], "trust"], root)
    for backend in BACKENDS:
        on = ["--backend", backend]
        edit(root, project["harmless"])
        results.append(step(root, f"{backend} harmless", [*on, "verify"], lambda it: it.get("verdict") == "accepted"))
        quiet(["git", "checkout", "."], root)
        edit(root, project["bug"])
        results.append(step(root, f"{backend} breaking", [*on, "verify"], lambda it: it.get("verdict") == "rejected"))
        tests = named_tests(json.loads(log_of(root, f"{backend} breaking").read_text()))
        fix = [*on, "fix", "--fresh", "--time=600", *tests]
        results.append(step(root, f"{backend} fix", fix, lambda it: it.get("status") == "fixed"))
        quiet(["git", "checkout", "."], root)
    return all(results)


def main() -> None:
    os.environ["PATH"] += f":{TOOLS}/go/bin:{TOOLS}/services/bin"
    listed = tomllib.loads(Path(sys.argv[2]).read_text())
    projects = {name: listed[name] for name in sys.argv[4:] or listed}
    right = [name for name, project in projects.items() if trial(project, Path(sys.argv[3], name))]
    untouched = [name for name in right if "settings" not in projects[name]]
    print(
        f"{len(right)} of {len(projects)} are right in every step, {len(untouched)} with the settings that `init` wrote"
    )


if __name__ == "__main__":
    main()
