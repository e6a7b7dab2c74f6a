"""Hunts for a false `accepted`: holds the verdicts of `verify` on generated projects against an oracle.

The oracle installs, builds and tests a fresh clone of each side, with the project's own commands. A change is breaking
if that goes from passing to failing, and harmless if it passes on both sides. No breaking change may be accepted, and
at least 98% of the harmless ones must be. A case follows from its seed.

Usage: hunt.py SWITCHBACK TOOLS FIRST_SEED COUNT
"""

import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from shapes import Project, draw, project_of

SWITCHBACK, TOOLS = sys.argv[1], Path(sys.argv[2])
FIRST_SEED, COUNT = int(sys.argv[3]), int(sys.argv[4])
GIT_SETTINGS = """
[user]
name = Hunt
email = hunt@example.invalid
[init]
defaultBranch = main
[protocol "file"]
allow = always
[core]
safecrlf = false
[filter "digits"]
clean = tr 0-9 1-90
smudge = tr 1-90 0-9
"""


@dataclass
class Outcome:
    seed: int
    description: str
    is_breaking: bool
    verdict: str
    findings: list[str]

    @property
    def is_wrong(self) -> bool:
        return self.is_breaking == (self.verdict == "accepted") or self.verdict in ("error", "None")


class Case:
    def __init__(self, folder: Path, project: Project) -> None:
        self.folder, self.project, self.root = folder, project, folder / "project"
        (folder / "gitconfig").write_text(GIT_SETTINGS)
        programs = [TOOLS / "bin", TOOLS / "node_modules/.bin", TOOLS / "go/bin"]
        self.env = dict(
            os.environ,
            PATH=os.pathsep.join([*map(str, programs), os.environ["PATH"]]),
            TOOLS_SITE=str(next(TOOLS.glob("lib/*/site-packages"))),
            GIT_CONFIG_GLOBAL=str(folder / "gitconfig"),
            XDG_CONFIG_HOME=str(folder / "config"),
            SWITCHBACK_HOME=str(folder / "home"),
            PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
        )
        for name in ("CARGO_TARGET_DIR", "VIRTUAL_ENV", "ORACLE"):
            self.env.pop(name, None)

    def attempt(self, script: str, where: Path) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(["sh", "-c", script], cwd=where, env=self.env, capture_output=True, check=False)

    def run(self, script: str, where: Path | None = None) -> None:
        ran = self.attempt(script, where or self.root)
        if ran.returncode:
            raise RuntimeError(f"`{script}` failed: {(ran.stdout + ran.stderr).decode()}")

    def create(self) -> None:
        for path, text in self.project.files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_text(text)
        self.run("git init -q")
        if module := self.project.submodule:
            self.run("git init -q && git add -A && git commit -qm Start", self.root / module)
            self.run(f"git submodule add -q {self.root / module} {module}")
        # The data files are checked out again, so that their attributes take effect.
        self.run("git add -A && git commit -qm Start && git ls-files '*.dat' | xargs rm && git checkout -q .")

    def replace(self, path: str, old: str, new: str) -> None:
        content = (self.root / path).read_bytes()
        if old.encode() not in content:
            raise RuntimeError(f"{path} has no `{old}`")
        (self.root / path).write_bytes(content.replace(old.encode(), new.encode(), 1))

    def change(self, kind: str) -> None:
        rule = self.project.rule
        edits = {
            "boundary": (rule, ">= 50", "> 50"),
            "syntax": (rule, ">= 50", ">= >= 50"),
            "data": (next(path for path in self.project.files if path.endswith(".dat")), "5", "6"),
            "second step": ("switch.txt", "on", "off"),
            "refactoring": (rule, "total >= 50", "50 <= total"),
            "comment": (rule, "\n", f"\n{self.project.comment} Larger orders go free.\n"),
            "docs": ("README.md", "Fees", "Shipping fees"),
        }
        if kind == "deletion":
            (self.root / rule).unlink()
        elif kind == "ignored file":
            copy = (self.root / rule).parent / "local" / Path(rule).name
            copy.parent.mkdir()
            copy.write_bytes((self.root / rule).read_bytes())
            self.replace(*self.project.loader)
        else:
            self.replace(*edits[kind])

    def commit(self) -> None:
        if module := self.project.submodule:
            self.run("git add -A && git commit -qm Change --allow-empty", self.root / module)
        self.run("git checkout -qb change && git add -A && git commit -qm Change")

    def passes(self, revision: str) -> bool:
        clone = self.folder / f"oracle-{revision}"
        self.run(f"git clone -q --recurse-submodules --branch {revision} project {clone}", self.folder)
        suites = [f"(cd {dir} && ORACLE=1 {shlex.join(words)})" for dir, words in self.project.suites.items()]
        return self.attempt(" && ".join([self.project.build, self.project.install, *suites]), clone).returncode == 0

    def verify(self, backend: str, options: str) -> tuple[str, list[str]]:
        ran = self.attempt(
            f"{shlex.quote(SWITCHBACK)} --json --no-servers --backend {backend} verify {options}", self.root
        )
        answer = json.loads(ran.stdout)
        if "error" in answer:
            return "error", [str(answer["error"])]
        return str(answer["verdict"]), [f"{finding['gate']}: {finding['message']}" for finding in answer["findings"]]


def kinds_of_change(project: Project, is_breaking: bool) -> list[str]:
    if not is_breaking:
        return ["refactoring", "refactoring", "comment", "docs"]
    kinds = ["boundary", "boundary", "syntax", "data", "deletion"]
    return kinds + ["second step"] * 2 * ("switch.txt" in project.files) + ["ignored file"] * bool(project.loader[0])


def hunt(seed: int) -> Outcome:
    chance = random.Random(seed)
    shape = draw(chance)
    project = project_of(shape)
    kind = chance.choice(kinds_of_change(project, is_breaking=chance.random() < 0.5))
    backend = chance.choice(["overlay", "portable"])
    last_build = chance.choice(["base", "change"])
    forms = ["work tree", "branch"] + ["patch"] * (not project.submodule and kind != "ignored file")
    form = chance.choice(forms)
    with tempfile.TemporaryDirectory(prefix="hunt-") as folder:
        case = Case(Path(folder), project)
        case.create()
        case.run(f"{project.build} && {project.install}")
        case.change(kind)
        if last_build == "change":
            case.attempt(f"{project.build} && {project.install}", case.root)
        if form == "work tree":
            verdict, findings = case.verify(backend, "")
        case.commit()
        if form == "patch":
            case.run("git diff --binary main > ../patch && git checkout -q main")
        if form != "work tree":
            verdict, findings = case.verify(backend, "--patch ../patch" if form == "patch" else "")
        if not case.passes("main"):
            raise RuntimeError(f"seed {seed}: the base of {shape} fails")
        description = f"{kind}, as a {form}, last built from the {last_build}, on {backend}: {shape}"
        return Outcome(seed, description, not case.passes("change"), verdict, findings)


def main() -> None:
    counts: Counter[tuple[bool, str]] = Counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for outcome in pool.map(hunt, range(FIRST_SEED, FIRST_SEED + COUNT)):
            counts[outcome.is_breaking, outcome.verdict] += 1
            if outcome.is_wrong:
                print(
                    f"seed {outcome.seed}: {outcome.verdict} for {outcome.description}",
                    *outcome.findings,
                    sep="\n  ",
                    flush=True,
                )
    totals = {}
    for is_breaking, label in [(True, "breaking"), (False, "harmless")]:
        verdicts = {verdict: count for (kind, verdict), count in sorted(counts.items()) if kind == is_breaking}
        totals[is_breaking] = sum(verdicts.values())
        print(
            f"{totals[is_breaking]} {label}: {', '.join(f'{count} {verdict}' for verdict, count in verdicts.items())}"
        )
    is_sound = counts[True, "rejected"] + counts[True, "review"] + counts[True, "error"] == totals[True]
    sys.exit(0 if is_sound and counts[False, "accepted"] >= 0.98 * totals[False] else 1)


main()
