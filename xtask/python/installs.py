"""Installs switchback in each of its three ways, outside the checkout, and fixes a bug with each as an ordinary user.

Usage: installs.py SWITCHBACK DIST
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
NOBODY = 65534


def run(*words: str | Path) -> None:
    subprocess.run(words, check=True)


def fixes(prefix: Path, tools: Path) -> bool:
    home = prefix.with_suffix(".home")
    shutil.copytree(CHECKOUT / "examples/median", home / "project")
    code = home / "project/stats.py"
    code.write_text(
        "def median(values):\n    ordered, half = sorted(values), len(values) // 2\n"
        "    return (ordered[half] - ordered[~half]) / 2\n"
    )
    user = NOBODY if os.geteuid() == 0 else None
    if user:
        run("chown", "-R", f"{user}:{user}", home)
    ran = subprocess.run(
        ["switchback", "--json", "fix", "--apply"],
        cwd=code.parent,
        env={"HOME": str(home), "PATH": f"{prefix}/bin:{tools}/bin:/usr/bin:/bin"},
        user=user,
        group=user,
        extra_groups=[] if user else None,
        stdout=subprocess.PIPE,
        check=False,
    )
    return bool(json.loads(ran.stdout)["status"] == "fixed" and "] + ordered[" in code.read_text())


def main(dist: Path, work: Path) -> None:
    work.chmod(0o755)
    # The system's Python, which any user can run.
    for name in ("tools", "wheel"):
        run("/usr/bin/python3", "-m", "venv", work / name)
    run(work / "tools/bin/pip", "install", "--quiet", "pytest==9.2.0")
    newest = {ending: max(dist.glob(f"*.{ending}"), key=os.path.getmtime) for ending in ("whl", "tar.gz")}
    run(work / "wheel/bin/pip", "install", "--quiet", "--no-index", newest["whl"])
    (work / "archive").mkdir()
    run("tar", "-xzf", newest["tar.gz"], "--strip-components=1", "-C", work / "archive")
    source = ["--locked", "--git", CHECKOUT.as_uri(), "switchback"]
    run("cargo", "install", "--quiet", *source, "--root", work / "cargo", "--target-dir", CHECKOUT / "target")
    results = {name: fixes(work / name, work / "tools") for name in ("archive", "wheel", "cargo")}
    print(results)
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[2]), Path(folder))
