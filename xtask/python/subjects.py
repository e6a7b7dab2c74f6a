"""Real projects to measure on, from their published source releases.

Usage: subjects.py FOLDER NAME...    Makes FOLDER/NAME for each, unless it is there.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

PYTEST = "pytest==9.2.0"
TREES = {"django": "Django==5.1.4", "sphinx": "sphinx==8.1.3"}
LIBRARIES = {"semver": "semver==3.0.4", "sqlparse": "sqlparse==0.5.3", "tomlkit": "tomlkit==0.13.2"}
CRATES = {"semver-rs": ("semver", "1.0.26"), "strsim": ("strsim", "0.11.1")}
# Coverage and examples would slow the baselines, and are no part of the question.
SETTINGS = "[pytest]\ntestpaths = tests\npythonpath = tests\n"


def quiet(command: list[str | Path], folder: Path, check: bool = True) -> str:
    done = subprocess.run(command, cwd=folder, check=False, capture_output=True, text=True)
    if check and done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def source_release(requirement: str, work: Path) -> Path:
    name = requirement.partition("==")[0]
    quiet([sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", name, requirement], work)
    with tarfile.open(next(work.glob("*.tar.gz"))) as archive:
        archive.extractall(work / "out", filter="data")
    return next((work / "out").iterdir())


def crate(name: str, version: str, work: Path) -> Path:
    package = '[package]\nname = "x"\nedition = "2021"\n[lib]\npath = "x.rs"\n[workspace]\n'
    (work / "Cargo.toml").write_text(f'{package}[dependencies]\n{name} = "={version}"\n')
    packages = json.loads(quiet(["cargo", "metadata", "--format-version=1"], work))["packages"]
    return next(Path(it["manifest_path"]).parent for it in packages if it["name"] == name)


def make(folder: Path, name: str) -> Path:
    """A git checkout whose tests are green and ready to run."""
    root = folder / name
    if (root / ".git").exists():
        return root
    shutil.rmtree(root, ignore_errors=True)
    with tempfile.TemporaryDirectory() as work:
        found = crate(*CRATES[name], Path(work)) if name in CRATES else None
        shutil.copytree(found or source_release((TREES | LIBRARIES)[name], Path(work)), root)
    (root / ".gitignore").write_text(".venv\ntarget\n__pycache__\n")
    if name in LIBRARIES:
        (root / "pytest.ini").write_text(SETTINGS)
        quiet([sys.executable, "-m", "venv", ".venv"], root)
        quiet([".venv/bin/pip", "install", PYTEST, "--editable", "."], root)
    elif name in CRATES:
        quiet(["cargo", "test", "--no-run"], root)
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.org", "-c", "gc.auto=0"]
    for step in (["init"], ["add", "--all"], ["commit", "--message=Start"]):
        quiet(["git", *identity, *step], root)
    return root


if __name__ == "__main__":
    for subject in sys.argv[2:]:
        make(Path(sys.argv[1]), subject)
