"""The time of `verify` and `fix` on real projects, each beside a plain run of the project's suite.

Usage: speed.py SWITCHBACK FOLDER [NAME...]

The projects are those of xtask/speed.toml and xtask/projects.toml that have a `command`. Each is set up in FOLDER once.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

from projects import TOOLS, Json, edit, named_tests, set_up
from subjects import quiet

TESTMON = "pytest-testmon==2.2.0"


def listed(names: list[str], key: str = "command") -> dict[str, Json]:
    """The projects with these `names` or, if there are none, those that have `key`."""
    lists = [tomllib.loads((Path(__file__).parents[1] / name).read_text()) for name in ("speed.toml", "projects.toml")]
    known = {name: project for projects in lists for name, project in projects.items()}
    return {name: known[name] for name in names or known if names or key in known[name]}


def timed(command: list[str], root: Path) -> tuple[float, str]:
    began = time.monotonic()
    ran = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    return time.monotonic() - began, ran.stdout


def change(root: Path, edits: list[str]) -> None:
    quiet(["git", "checkout", "."], root)
    edit(root, edits)


def answer(bug: list[str]) -> None:
    """The worker, which undoes the bug if it is asked about the node that has it."""
    request = json.load(sys.stdin)
    if request["task"] == "rewrite" and request["path"] == bug[0] and bug[2] in request["source"]:
        print(request["source"].replace(bug[2], bug[1], 1), end="")


def peer(project: Json, root: Path) -> tuple[str, float] | None:
    """Another tool that picks the tests for a change, and its time for the harmless one."""
    if "pytest" in project["command"]:
        with tempfile.TemporaryDirectory() as folder:
            quiet([".venv/bin/pip", "install", "--target", folder, TESTMON], root)
            variables = [f"PYTHONPATH={folder}", f"TESTMON_DATAFILE={folder}/data"]
            command = ["env", *variables, *project["command"], "--testmon"]
            quiet(["git", "checkout", "."], root)
            timed(command, root)
            edit(root, project["harmless"])
            return "pytest-testmon", timed(command, root)[0]
    if (root / "node_modules/vitest").exists():
        return "vitest related", timed(["npx", "vitest", "related", "--run", project["harmless"][0]], root)[0]
    return None


def time_of_suite(project: Json, root: Path, go_cache: Path) -> float:
    """Go's cache is left with the published code alone, so that each later run has to compile its edit too."""
    timed(project["command"], root)
    change(root, project["harmless"])
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(go_cache, copy, dirs_exist_ok=True)
        return timed(["env", f"GOCACHE={copy}", *project["command"]], root)[0]


def measure(project: Json, root: Path, go_cache: Path) -> None:
    set_up(project, root)
    command = project["command"]
    os.environ["GOCACHE"] = str(go_cache)
    suite = time_of_suite(project, root, go_cache)
    print(f"{root.name}: `{shlex.join(command)}` takes {suite:.1f} s after an edit", flush=True)

    def row(work: str, words: list[str], outcome: str, target: float | None) -> tuple[float, Json]:
        seconds, output = timed([sys.argv[1], "--json", *words, "--", *command], root)
        result = json.loads(output)
        assert (result.get("verdict") or result.get("status")) == outcome, output
        remark = "" if target is None else f"; target {target}" + (", missed" if seconds / suite > target else "")
        print(f"  {work:38}{seconds:6.1f} s {seconds / suite:5.2f}x{remark}", flush=True)
        return seconds, result

    with tempfile.TemporaryDirectory() as home:
        os.environ["SWITCHBACK_HOME"] = home
        change(root, project["bug"])
        row("rejects, nothing cached", ["verify"], "rejected", 0.25)
    with tempfile.TemporaryDirectory() as home:
        os.environ["SWITCHBACK_HOME"] = home
        change(root, project["harmless"])
        row("accepts, nothing cached", ["verify"], "accepted", 2.3)
        already_red = row("accepts, base known", ["verify"], "accepted", 1.3)[1]["already_red"]
        row("--affected, the first time", ["verify", "--affected"], "accepted", None)
        ours, result = row("--affected", ["verify", "--affected"], "accepted", 0.2)
        print(f"    it leaves out {result['tests_left_out']} tests")
        change(root, project["bug"])
        rejection = row("rejects, base known", ["verify"], "rejected", 0.25)[1]
        tests = named_tests({**rejection, "already_red": already_red})
        worker = shlex.join([sys.executable, "-B", __file__, "--answer", *project["bug"]])
        row("fix, with a worker that knows", ["fix", "--no-templates", f"--worker-cmd={worker}", *tests], "fixed", 3)
    change(root, project["harmless"])
    if other := peer(project, root):
        print(f"    --affected takes {ours / other[1]:.2f}x {other[0]} ({other[1]:.1f} s); target under 1", flush=True)
    quiet(["git", "checkout", "."], root)


if __name__ == "__main__":
    if sys.argv[1] == "--answer":
        answer(sys.argv[2:])
    else:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.makedirs(sys.argv[2], exist_ok=True)
        os.environ["PATH"] += f":{TOOLS}/go/bin"
        for name, project in listed(sys.argv[3:]).items():
            with tempfile.TemporaryDirectory(dir=sys.argv[2]) as go_cache:
                measure(project, Path(sys.argv[2], name), Path(go_cache).absolute())
