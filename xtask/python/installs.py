"""Installs each package of a release outside the checkout, and has an ordinary user run the README's example with it.

The archive is also tried in a Debian root file system that has only git and Python. That needs debootstrap and root.

Usage: installs.py SWITCHBACK DIST
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/fees"
NOBODY = 65534
AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
FIX = ["switchback", "--json", "fix"]
# The kernel refuses user namespaces under chroot, so the root is replaced as a container's is.
ENTER = """
mount --rbind "$0" "$0"; cd "$0"; mkdir -p old
mount -t proc none proc; mount --rbind /dev dev
pivot_root . old; umount --lazy /old
cd /home/user/project; exec "$@"
"""


def run(*words: str | Path, folder: Path | None = None) -> str:
    return subprocess.run(words, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def fixes(home: Path, start: list[str | Path], variables: list[str]) -> str:
    """How the example's run ends, for a user whose home is `home`. `start` leads to the command."""
    run(*AS_ROOT, "mkdir", "-p", home)
    run(*AS_ROOT, "cp", "-r", EXAMPLE, home / "project")
    run(*AS_ROOT, "chown", "-R", f"{NOBODY}:{NOBODY}", home)
    command = [*AS_ROOT, *start, *AS_NOBODY, "env", "-i", *variables, *FIX]
    ran = subprocess.run(command, cwd=home / "project", stdout=subprocess.PIPE, check=False)
    result = json.loads(ran.stdout)
    return str(result["status"]) if "total >= 50" in result.get("patch", "") else f"no right patch: {result}"


def main(dist: Path, work: Path) -> None:
    work.chmod(0o755)
    run("sha256sum", "--check", "SHA256SUMS", folder=dist)
    [archive], [wheel], [package] = (list(dist.glob(f"*.{ending}")) for ending in ("tar.gz", "whl", "tgz"))
    (work / "archive").mkdir()
    run("tar", "-xzf", archive, "--strip-components=1", "-C", work / "archive")
    # The system's Python, which any user can run.
    run("/usr/bin/python3", "-m", "venv", work / "wheel")
    run(work / "wheel/bin/pip", "install", "--quiet", "--no-index", wheel)
    run("npm", "install", "--global", "--offline", "--prefix", work / "npm", package)
    results = {}
    for name in ("archive", "wheel", "npm"):
        home = work / f"{name}-home"
        results[name] = fixes(home, [], [f"HOME={home}", f"PATH={work / name}/bin:/usr/bin:/bin"])

    root = work / "debian"
    debootstrap = shutil.which("debootstrap") or "/usr/sbin/debootstrap"
    run(*AS_ROOT, debootstrap, "--variant=minbase", "--include=git,python3", "bookworm", root)
    run(*AS_ROOT, "tar", "-xzf", archive, "--strip-components=1", "-C", root / "usr/local")
    enter: list[str | Path] = ["unshare", "--mount", "--pid", "--net", "--fork", "sh", "-ec", ENTER, root]
    results["bare Debian"] = fixes(root / "home/user", enter, ["HOME=/home/user", "PATH=/usr/local/bin:/usr/bin"])
    print(results)
    sys.exit(any(status != "fixed" for status in results.values()))


if __name__ == "__main__":
    scratch = Path(tempfile.mkdtemp())
    try:
        main(Path(sys.argv[2]), scratch)
    finally:
        run(*AS_ROOT, "rm", "-rf", "--one-file-system", scratch)
