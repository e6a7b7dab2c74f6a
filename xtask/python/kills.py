"""Kills `fix`, `build` and `apply`, and the `resume` that follows, with SIGKILL at seeded random moments.

After each kill the store has to open, the log's chain has to hold, and each of the user's files has to be as it was or
as the patch leaves it. Each run has to end as one that was never killed does.

Usage: kills.py SWITCHBACK EXAMPLES COUNT
"""

import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

SWITCHBACK, EXAMPLES, COUNT = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
# The worker's patch also writes many large files, so that a kill can fall between and inside them.
WORKER = """
import json, sys
if json.load(sys.stdin)["task"] == "rewrite":
    data = [{"path": f"data/{it}.txt", "source": f"{it}\\n" * 20_000} for it in range(40)]
    code = "def add(a, b):\\n    return a + b + 40 - len(__import__('os').listdir('data'))"
    print(json.dumps({"edits": [{"source": code}, *data]}))
"""


def ask(project: Path, *words: str) -> Any:
    ran = subprocess.run([SWITCHBACK, "--json", *words], cwd=project, capture_output=True, check=False)
    if ran.returncode == 2:
        raise SystemExit(f"{words}: {ran.stderr.decode()}")
    return json.loads(ran.stdout)


def files(project: Path) -> dict[Path, bytes]:
    paths = (it.relative_to(project) for it in project.rglob("*") if it.is_file())
    return {it: (project / it).read_bytes() for it in paths if it.parts[0] != ".git"}


def reset(project: Path) -> None:
    subprocess.run(["git", "reset", "--quiet", "--hard"], cwd=project, check=True)
    subprocess.run(["git", "clean", "-fdq"], cwd=project, check=True)


def trial(project: Path, words: list[str], kills: int, chance: random.Random) -> Counter[str]:
    tally: Counter[str] = Counter()
    reset(project)
    before, began = files(project), time.monotonic()
    patch, seconds, after = ask(project, *words)["patch"], time.monotonic() - began, files(project)
    assert after != before, words
    while tally["kills"] < kills:
        reset(project)
        next_words, known = words, len(ask(project, "runs")["runs"])
        while True:
            child = subprocess.Popen(
                [SWITCHBACK, *next_words], cwd=project, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            try:
                status = child.wait(
                    chance.uniform(0, min(seconds, max(seconds / 2, 8))) if tally["kills"] < kills else None
                )
            except subprocess.TimeoutExpired:
                child.kill()
                status = child.wait()
            if status >= 0:
                break
            now = {
                path: content for path, content in files(project).items() if not path.name.startswith(".switchback-")
            }
            assert all(now.get(it) in (before.get(it), after.get(it)) for it in {*now, *before}), (
                "a file is half written"
            )
            assert ask(project, "audit")["verified"]
            tally.update(kills=1, between_files=int(now not in (before, after)))
            if len(ask(project, "runs")["runs"]) > known:
                next_words = ["resume", "--apply"]
        assert (status, ask(project, "show")["patch"], files(project)) == (0, patch, after), ask(project, "show")
        tally.update(runs=1)
    return tally


def main(work: Path) -> None:
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    calc, shop = work / "calc", Path(shutil.copytree(EXAMPLES / "shop", work / "shop"))
    calc.mkdir()
    (calc / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    (calc / "test_calc.py").write_text("from calc import add\n\ndef test_add():\n    assert add(2, 3) == 5\n")
    for project in (calc, shop):
        script = "git init -q && git add . && git -c user.name=Test -c user.email=test@example.org commit -qm Start"
        subprocess.run(script, shell=True, cwd=project, check=True)
    builder, mender = (
        shlex.join([sys.executable, str(EXAMPLES / "shop-worker.py")]),
        shlex.join([sys.executable, "-c", WORKER]),
    )
    chance, share = random.Random(0), COUNT * 4 // 10
    print("fix", dict(trial(calc, ["fix", "--apply"], share, chance)), flush=True)
    reset(calc)
    ask(calc, "fix", "--no-templates", "--max-calls=1", f"--worker-cmd={mender}")
    print("apply", dict(trial(calc, ["apply"], share, chance)), flush=True)
    print(
        "build",
        dict(
            trial(
                shop, ["build", "spec.md", "--apply", "--fresh", f"--worker-cmd={builder}"], COUNT - 2 * share, chance
            )
        ),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
