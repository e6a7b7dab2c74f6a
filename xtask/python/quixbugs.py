"""Templates alone on the Python programs of QuixBugs, checked against the reference programs on fresh inputs.

Usage: quixbugs.py SWITCHBACK QUIXBUGS [NAME...]
"""

import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

SECONDS = 60


def lay_out(quixbugs: Path, name: str, root: Path) -> None:
    """One program with its tests, and without its reference solution."""
    files = [f"python_programs/{name}.py", f"python_testcases/test_{name}.py", f"json_testcases/{name}.json"]
    for file in [*files, "conftest.py", "python_testcases/load_testdata.py", "python_testcases/node.py"]:
        if (quixbugs / file).exists():
            (root / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(quixbugs / file, root / file)
    subprocess.run(["git", "init", "--quiet"], cwd=root, check=True)


def agrees(quixbugs: Path, name: str, root: Path) -> bool:
    program, reference = root / f"python_programs/{name}.py", quixbugs / f"correct_python_programs/{name}.py"
    compare = [sys.executable, str(Path(__file__).with_name("quixbugs_inputs.py")), name, str(program), str(reference)]
    status = subprocess.run(compare, check=False).returncode
    if status not in (0, 3):
        raise SystemExit(f"the comparison of {name} broke")
    return status == 0


def main() -> None:
    switchback, quixbugs = sys.argv[1], Path(sys.argv[2])
    names = sys.argv[3:] or sorted(path.stem[5:] for path in quixbugs.glob("python_testcases/test_*.py"))
    if not names:
        raise SystemExit(f"{quixbugs} is not a checkout of QuixBugs")
    outcomes: Counter[str] = Counter()
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            lay_out(quixbugs, name, root)
            if agrees(quixbugs, name, root):
                raise SystemExit(f"the random inputs do not show the bug in {name}")
            command = [
                switchback,
                "--json",
                "fix",
                "--time",
                str(SECONDS),
                "--apply",
                "--",
                sys.executable,
                "-m",
                "pytest",
            ]
            run = json.loads(subprocess.run(command, cwd=root, capture_output=True, check=False).stdout)
            verdict = run["status"]
            if verdict == "review":
                subprocess.run([switchback, "apply"], cwd=root, capture_output=True, check=True)
            if verdict in ("fixed", "review"):
                verdict += ", agrees" if agrees(quixbugs, name, root) else ", DISAGREES"
            outcomes[verdict] += 1
            stats = run.get("stats", {"candidates": 0, "seconds": 0})
            added = [line[1:].strip() for line in run.get("patch", "").splitlines() if line[:1] == "+" != line[1:2]]
            effort = f"{stats['candidates']:6} candidates {stats['seconds']:5.1f} s"
            print(f"{name:28}{verdict:19}{effort}  {' / '.join(added)}", flush=True)
    print(f"of {len(names)} programs, {dict(outcomes)}")


if __name__ == "__main__":
    main()
