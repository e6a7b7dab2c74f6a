"""The real bugs as a batch: on this machine alone, and on Ray with a worker node killed midway.

Usage: lost_node.py REAL_BUGS_TOOL [ID...]
"""

import json
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import loopback
import real_bugs

from switchback_env.client import program
from switchback_env.cluster import run_batch


def task(tool: str, name: str, work: Path) -> str:
    """Each clone gets the case's ignored files, which hold its dependencies, and the answers for its worker."""
    case = json.loads(subprocess.check_output([tool, "make", name, work / name]))
    (known := work / f"{name}.json").write_text(json.dumps(real_bugs.answers(case)))
    setup = f"cp -an {shlex.quote(case['dir'])}/. . && cp {shlex.quote(str(known))} .known.json"
    # A virtual environment names the checkout that it was made in.
    setup += f""" && grep -rlIF --exclude-dir=target {case["dir"]} . | xargs -r sed -i "s,{case["dir"]},$PWD,g" """
    command = [it.replace(case["dir"], ".") for it in case["test"]]
    return json.dumps({"id": name, "repository": case["dir"], "setup": setup, "command": command})


def main(tool: str, names: list[str], work: Path) -> None:
    names = names or [line.split()[0] for line in subprocess.check_output([tool, "list"], text=True).splitlines()]
    (file := work / "tasks.jsonl").write_text("\n".join(task(tool, it, work) for it in names))
    worker = shlex.join([sys.executable, real_bugs.__file__, "--work", ".known.json"])
    options = ["--no-templates", "--fresh", f"--max-calls={real_bugs.CALLS}", f"--worker-cmd={worker}"]
    began = time.monotonic()
    words = [program(), "--json", "batch", str(file), f"--out={work}/local", *options]
    local = json.loads(subprocess.run(words, cwd=work, capture_output=True, check=False).stdout)["results"]
    print(f"alone: {time.monotonic() - began:.0f} s", [it["status"] for it in local], flush=True)

    journal = work / "ray/journal.jsonl"

    def lose_a_node() -> None:
        while not journal.exists() or journal.read_text().count("\n{") < len(names) // 2:
            time.sleep(0.5)
        kill_a_node()
        print("a node was killed", flush=True)

    with loopback.cluster() as kill_a_node:
        threading.Thread(target=lose_a_node, daemon=True).start()
        began = time.monotonic()
        spread = run_batch(file, journal.parent, options)
    print(f"on Ray: {time.monotonic() - began:.0f} s,", journal.read_text().count("\n{"), "results for", len(names))
    for ours, theirs in zip(spread, local, strict=True):
        is_same = all(ours.get(it) == theirs.get(it) for it in ("id", "status", "patch"))
        print(f"{ours['id']:20}{ours['status']:12}{'the same' if is_same else 'DIFFERS from ' + theirs['status']}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], sys.argv[2:], Path(folder))
