"""Real bugs of real libraries, with a worker that knows the maintainers' text for the changed nodes and nothing else.

This measures the harness (ranking, editing, running, judging), not any model.

Usage: real_bugs.py SWITCHBACK REAL_BUGS_TOOL [--templates | --policy=NAME] [ID...]

With --templates, those get 30 s in the worker's place.
"""

import ast
import json
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

CALLS = 40


def python_node(text: str, symbol: str) -> str:
    node: Any = ast.parse(text)
    for name in symbol.split("."):
        targets = {child: [*getattr(child, "targets", []), getattr(child, "target", child)] for child in node.body}
        named = [
            child
            for child in node.body
            if any(name in (vars(it).get("name"), vars(it).get("id")) for it in targets[child])
        ]
        node = named[-1]  # Overloads come before the definition.
    first = min(it.lineno for it in [node, *getattr(node, "decorator_list", [])])
    return "".join(text.splitlines(keepends=True)[first - 1 : node.end_lineno])


def rust_node(text: str, symbol: str) -> str:
    name = symbol.rpartition(".")[2]
    found = re.search(rf"^( *)(pub )?fn {name}\b.*?^\1\}}", text, re.MULTILINE | re.DOTALL)
    if not found:
        raise SystemExit(f"cannot find {symbol}")
    return found[0]


def answers(case: dict[str, Any]) -> dict[str, str]:
    """The fixed text of each changed node, by `path:symbol`."""
    subprocess.run(["git", "apply", case["fix"]], cwd=case["dir"], check=True, capture_output=True)
    known = {}
    for place in case["places"]:
        path, symbol = place["path"], place["symbol"].replace("::", ".")
        cut_out = rust_node if path.endswith(".rs") else python_node
        known[f"{path}:{symbol}"] = cut_out(Path(case["dir"], path).read_text(), symbol)
    subprocess.run(["git", "checkout", "--quiet", "."], cwd=case["dir"], check=True)
    return known


def work(known: str) -> None:
    request = json.load(sys.stdin)
    if request["task"] == "rewrite":
        print(json.loads(Path(known).read_text()).get(f"{request['path']}:{request['symbol']}", ""), end="")


def main() -> None:
    switchback, tool = sys.argv[1:3]
    flags = [word for word in sys.argv[3:] if word.startswith("--")]
    ids = [word for word in sys.argv[3:] if word not in flags] or [
        line.split()[0] for line in subprocess.check_output([tool, "list"], text=True).splitlines()
    ]
    calls: dict[str, list[int | None]] = {"one place": [], "several places": []}
    for name in ids:
        with tempfile.TemporaryDirectory() as folder:
            case = json.loads(subprocess.check_output([tool, "make", name, f"{folder}/checkout"]))
            Path(folder, "known.json").write_text(json.dumps(answers(case)))
            worker = shlex.join([sys.executable, __file__, "--work", f"{folder}/known.json"])
            options = ["--no-templates", "--max-calls", str(CALLS), "--worker-cmd", worker, *flags]
            options = ["--time", "30"] if flags == ["--templates"] else options
            command = [switchback, "--json", "fix", *options, "--", *case["test"]]
            run = json.loads(subprocess.run(command, cwd=case["dir"], capture_output=True, check=False).stdout)
        stats, kind = (
            run.get("stats", {"worker_calls": 0, "seconds": 0}),
            "one place" if len(case["places"]) == 1 else "several places",
        )
        calls[kind].append(stats["worker_calls"] if run["status"] == "fixed" else None)
        added = [line[1:].strip() for line in run.get("patch", "").splitlines() if line[:1] == "+" != line[1:2]]
        remark = " / ".join(added)[:150] if run["status"] == "fixed" else run.get("error") or run["closest"] or ""
        print(
            f"{name:19}{kind:16}{run['status']:11}{stats['worker_calls']:3} calls {stats['seconds']:6.1f} s  {remark}",
            flush=True,
        )
    for kind, counts in calls.items():
        fixed = [count for count in counts if count is not None]
        median = f", with a median of {statistics.median(fixed):g}" if fixed else ""
        print(f"{kind}: {len(fixed)} of {len(counts)} fixed within {CALLS} calls{median}")


if __name__ == "__main__":
    if sys.argv[1] == "--work":
        work(sys.argv[2])
    else:
        main()
