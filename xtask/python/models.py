"""A real model as the worker: each policy against a chat loop, on the same bugs and the same budget of tokens.

Usage: models.py SWITCHBACK QUIXBUGS URL RECORD [NAME...]

URL is an OpenAI-compatible server's. Its replies are kept in the file RECORD, and a request that is there is not sent.
Each NAME is a problem or a method, to run only those.
"""

import ast
import http.server
import json
import math
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import quixbugs
from seeded import BUGS, Bug

# A call may start while a bug has cost fewer tokens than this, prompts and replies together.
BUDGET = 2500
LONGEST_REPLY = 300
ALL_METHODS = ["mcts", "best-first", "best-of-n", "chat"]
METHODS = [method for method in ALL_METHODS if method in sys.argv[5:]] or ALL_METHODS
SHORT_QUIXBUGS = ["flatten", "gcd", "get_factors", "is_valid_parenthesization", "max_sublist_sum", "sieve", "to_base"]
PYTEST = [sys.executable, "-m", "pytest"]
SYSTEM = (
    "You fix bugs. You are given code and a test failure that it may cause. Reply with the corrected functions, "
    "complete, in one fenced code block. Do not change tests, and do not special-case their inputs."
)


@dataclass
class Problem:
    kind: str
    name: str
    path: str
    lay_out: Callable[[Path], None]
    is_right: Callable[[Path], bool]


class Meter(http.server.ThreadingHTTPServer):
    """Stands before the model, to count tokens for every method alike."""

    def __init__(self, url: str, record: Path) -> None:
        super().__init__(("127.0.0.1", 0), Relay)
        self.url, self.record, self.spent = url, record, 0
        self.replies = dict(map(json.loads, record.read_text().splitlines())) if record.exists() else {}

    def ask(self, request: dict[str, Any]) -> Any:
        if self.spent >= BUDGET:
            return None
        body = json.dumps({**request, "max_tokens": LONGEST_REPLY}, sort_keys=True)
        if body not in self.replies:
            sent = urllib.request.Request(
                f"{self.url}/chat/completions", body.encode(), {"content-type": "application/json"}
            )
            self.replies[body] = json.load(urllib.request.urlopen(sent))
            with self.record.open("a") as file:
                print(json.dumps([body, self.replies[body]]), file=file)
        self.spent += self.replies[body]["usage"]["total_tokens"]
        return self.replies[body]


class Relay(http.server.BaseHTTPRequestHandler):
    server: Meter

    def do_GET(self) -> None:
        """Switchback asks for the model's size, to decide whether it gets tools."""
        self.answer(json.load(urllib.request.urlopen(f"{self.server.url}/models")))

    def do_POST(self) -> None:
        self.answer(self.server.ask(json.loads(self.rfile.read(int(self.headers["content-length"])))))

    def answer(self, reply: Any) -> None:
        self.send_response(200 if reply else 402)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


def seeded(kind: str, bugs: list[Bug]) -> Problem:
    def lay_out(root: Path) -> None:
        (root / "yard.py").write_text("\n\n".join(bug.wrong for bug in bugs))
        (root / "test_yard.py").write_text("\n\n".join(bug.tests() for bug in bugs))

    def is_right(root: Path) -> bool:
        script = "".join(bug.unseen() for bug in bugs).encode()
        return (
            subprocess.run(
                ["timeout", "10", sys.executable, "-B"], input=script, cwd=root, capture_output=True
            ).returncode
            == 0
        )

    return Problem(kind, "+".join(bug.name for bug in bugs), "yard.py", lay_out, is_right)


def known(checkout: Path, name: str) -> Problem:
    path = f"python_programs/{name}.py"
    return Problem(
        "QuixBugs",
        name,
        path,
        lambda root: quixbugs.lay_out(checkout, name, root),
        lambda root: quixbugs.agrees(checkout, name, root),
    )


def problems(checkout: Path) -> Iterator[Problem]:
    yield from (seeded("one bug", [bug]) for bug in BUGS)
    yield from (seeded("two bugs", list(pair)) for pair in zip(BUGS[:10], BUGS[10:], strict=True))
    yield from (known(checkout, name) for name in SHORT_QUIXBUGS)


def failure(root: Path) -> str | None:
    command = ["timeout", "10", *PYTEST, "-q", "--maxfail=2", "--tb=short", "-rN", "-p", "no:cacheprovider"]
    ran = subprocess.run(
        command, cwd=root, capture_output=True, text=True, env={"PYTHONDONTWRITEBYTECODE": "1", "PATH": "/usr/bin:/bin"}
    )
    lines = [
        line for line in ran.stdout.splitlines() if not re.match(r"[=!]|\d+ (failed|error)|[.F]+ *(\[|$)|\s*\^+$", line)
    ]
    return (
        None
        if ran.returncode == 0
        else re.sub("_{3,}|0x[0-9a-f]+", "", "\n".join(lines))[:900] or "The tests do not end."
    )


def with_reply(code: str, reply: str) -> str:
    """Puts the reply's functions in place of those with the same names, and adds its others and its imports."""
    for block in re.findall(r"```\w*\n(.*?)(?:```|$)", reply, re.S) or [reply]:
        try:
            nodes = ast.parse(block).body
        except SyntaxError:
            continue
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom) and not re.search(
                "yard|python_programs", ast.unparse(node)
            ):
                code = f"{ast.unparse(node)}\n{code}"
            elif isinstance(node, ast.FunctionDef) and not node.name.startswith("test"):
                rest = [it for it in ast.parse(code).body if getattr(it, "name", "") != node.name]
                code = ast.unparse(ast.Module([*rest, node], [])) + "\n"
    return code


def chat(meter: Meter, problem: Problem, root: Path) -> bool:
    """One transcript, which keeps each attempt and the failure that followed."""
    file = root / problem.path
    first = f"The failure:\n{failure(root)}\n\nThe code to fix, in {problem.path}:\n```python\n{file.read_text()}```"
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": first}]
    while reply := meter.ask(
        {"messages": messages, "temperature": 0.2 if len(messages) == 2 else 0.8, "seed": len(messages)}
    ):
        text = reply["choices"][0]["message"]["content"]
        file.write_text(with_reply(file.read_text(), text))
        if not (red := failure(root)):
            return True
        messages += [
            {"role": "assistant", "content": text},
            {"role": "user", "content": f"That fails:\n{red}\n\nFix it."},
        ]
    return False


def search(switchback: str, meter: Meter, policy: str, root: Path) -> bool:
    model = [
        "--model",
        "openai/local",
        "--base-url",
        f"http://127.0.0.1:{meter.server_port}/v1",
        "--worker-timeout",
        "600",
    ]
    options = ["--no-templates", "--fresh", "--apply", "--jobs", "1", "--time", "900", "--policy", policy, *model]
    ran = subprocess.run(
        [switchback, "--json", "--no-servers", "fix", *options, "--", *PYTEST], cwd=root, capture_output=True
    )
    run = json.loads(ran.stdout)
    if run["status"] == "error" and meter.spent < BUDGET:
        raise SystemExit(run["error"])
    return bool(run["status"] == "fixed")


def interval(hits: int, count: int) -> str:
    """Wilson's, at 95%."""
    share, z = hits / count, 1.96
    middle, half = share + z * z / 2 / count, z * math.sqrt(share * (1 - share) / count + z * z / 4 / count**2)
    return f"{(middle - half) / (1 + z * z / count):.0%} to {(middle + half) / (1 + z * z / count):.0%}"


def report(rows: list[tuple[str, dict[str, tuple[bool, bool, int]]]]) -> None:
    for method in METHODS:
        passed, right, tokens = (sum(row[method][at] for _, row in rows) for at in range(3))
        kinds = dict(Counter(kind for kind, row in rows if row[method][1]))
        share = interval(right, len(rows))
        print(f"{method:11}{passed} of {len(rows)} pass, {right} right ({share}) {kinds}, {tokens} tokens")
        if "chat" not in METHODS:
            continue
        wins, losses = (
            sum(row[one][1] > row[other][1] for _, row in rows) for one, other in [(method, "chat"), ("chat", method)]
        )
        chance = min(
            1, 2 * sum(math.comb(wins + losses, k) for k in range(min(wins, losses) + 1)) / 2 ** (wins + losses)
        )
        print(f"{'':11}against chat {wins} won and {losses} lost (sign test p = {chance:.2f})")


def main() -> None:
    switchback, checkout, url, record, *chosen = sys.argv[1:]
    names = [name for name in chosen if name not in METHODS]
    meter, rows, offline = Meter(url, Path(record)), [], Counter[tuple[str, str, str]]()
    threading.Thread(target=meter.serve_forever, daemon=True).start()
    for problem in (it for it in problems(Path(checkout)) if not names or it.name in names):
        row = {}
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder, "project")
            for method in METHODS:
                shutil.rmtree(root, ignore_errors=True)
                root.mkdir()
                problem.lay_out(root)
                if problem.is_right(root):
                    raise SystemExit(f"other inputs do not show the bug in {problem.name}")
                meter.spent = 0
                passed = chat(meter, problem, root) if method == "chat" else search(switchback, meter, method, root)
                row[method] = (passed, passed and problem.is_right(root), meter.spent)
            for score in json.loads(
                subprocess.check_output([switchback, "--json", "score", "--max-calls", "8"], cwd=root)
            )["scores"]:
                offline.update(
                    {(score["policy"], score["value"], it): score[it] for it in ("fixed", "worker_calls", "unrecorded")}
                )
        rows.append((problem.kind, row))
        cells = (
            f"{method} {'right' if right else 'WRONG' if passed else '-':5} {tokens:4}"
            for method, (passed, right, tokens) in row.items()
        )
        print(f"{problem.name:34}{'  '.join(cells)}", flush=True)
    report(rows)
    for key, count in offline.items():
        print("offline", *key, count)


if __name__ == "__main__":
    main()
