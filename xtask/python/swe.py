"""The harness on SWE-bench Lite's tasks, with their real tests. No model is used, so no figure here is a solve rate.

Usage: swe.py SWITCHBACK DATA MEASURE CHECKOUTS [HALF | ID...]

DATA is the folder of swe-lite.jsonl and swe-lite-tests.jsonl. CHECKOUTS has a git checkout of each task's base commit,
named by its id, with pytest in its `.venv`. Tasks that have none are left out.
"""

import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from evidence import is_in_half
from subjects import quiet
from verdicts import Json, each

PYTEST = [".venv/bin/python", "-m", "pytest"]


def tasks(data: Path, checkouts: Path, chosen: list[str]) -> list[Json]:
    def rows(name: str) -> list[Json]:
        return [json.loads(line) for line in (data / name).read_text().splitlines()]

    issues = {row["id"]: row for row in rows("swe-lite.jsonl")}
    all_tasks = [issues[row["id"]] | row | {"root": checkouts / row["id"]} for row in rows("swe-lite-tests.jsonl")]
    is_half = chosen[0] in ("held-out", "development")
    wanted = [it for it in all_tasks if (is_in_half(it["id"], chosen[0]) if is_half else it["id"] in chosen)]
    return [task for task in wanted if task["root"].exists()]


@contextmanager
def patched(task: Json, *patches: str) -> Iterator[None]:
    try:
        for patch in patches:
            subprocess.run(["git", "apply"], input=patch.encode(), cwd=task["root"], check=True, capture_output=True)
        yield
    finally:
        quiet(["git", "checkout", "."], task["root"])
        quiet(["git", "clean", "--force", "-d"], task["root"])


def named_tests(task: Json) -> list[str]:
    return [f"--test={name}" for name in task["fail_to_pass"]]


def own_tests(task: Json) -> list[str]:
    """The test command with only the files of the task's red tests."""
    named = {name.partition("::")[0] for name in task["fail_to_pass"] if "::" in name}
    return ["--", *PYTEST, *sorted(named or re.findall(r"^\+\+\+ b/(.*/test_\w+\.py)", task["test_patch"], re.M))]


def switchback(task: Json, *words: str) -> Json:
    done = subprocess.run(
        [sys.argv[1], "--json", "--no-servers", words[0], "--issue", "-", *words[1:]],
        input=task["issue"],
        cwd=task["root"],
        capture_output=True,
        text=True,
        check=False,
    )
    result: Json = json.loads(done.stdout)
    return result


def ranking(all_tasks: list[Json]) -> None:
    """The worst rank of the maintainers' functions, with the red tests and from the text alone."""

    def rank(task: Json, found: Json) -> int:
        places = [{"path": it["path"], "symbol": it["symbol"]} for it in found.get("suspects", [])]
        return max(places.index(it) + 1 if it in places else 999 for it in task["gold_functions"])

    def ranks(task: Json) -> tuple[int, int] | None:
        with patched(task, task["test_patch"]):
            with_tests = switchback(task, "locate", "--limit=200", "--failing", *named_tests(task), *own_tests(task))
            from_text = switchback(task, "locate", "--limit=200")
        if not with_tests.get("red"):
            print(task["id"], "has no red test here", with_tests.get("error", ""), flush=True)
            return None
        print(task["id"], rank(task, with_tests), rank(task, from_text), flush=True)
        return rank(task, with_tests), rank(task, from_text)

    results = [it for it in each(ranks, all_tasks) if it]
    for side, name in enumerate(["with the red tests", "from the text alone"]):
        first, top_ten = (sum(it[side] <= most for it in results) for most in (1, 10))
        print(f"{name}: first for {first} of {len(results)}, and in the top ten for {top_ten}")
    print(f"the tests make the rank worse for {sum(one > other for one, other in results)}")


@contextmanager
def server(answer: Callable[[Json], tuple[str, Json]]) -> Iterator[list[str]]:
    """A model server that makes the tool call that `answer` gives for each request. Yields the options that name it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            name, arguments = answer(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            call = {"id": "call", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            choice = {"message": {"role": "assistant", "tool_calls": [call]}, "finish_reason": "tool_calls"}
            body = json.dumps({"model": "script", "choices": [choice]}).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield ["--model=openai/script", f"--base-url=http://127.0.0.1:{listener.server_port}"]
        listener.shutdown()


def edits_of(task: Json, patch: str) -> list[Json]:
    """A patch as the `edit` tool takes it. Each hunk gets as much context as makes it unique."""
    edits = []
    for path, hunks in re.findall(r"^\+\+\+ b/(\S+)\n(.*?)(?=^diff --git|\Z)", patch, re.M | re.S):
        file = task["root"] / path
        lines = file.read_text().splitlines(keepends=True) if file.exists() else []
        for start, hunk in reversed(re.findall(r"^@@ -(\d+).*?\n(.*?)(?=^@@|\Z)", hunks, re.M | re.S)):
            old, new = ("".join(it[1:] for it in hunk.splitlines(True) if it[0] in signs) for signs in (" -", " +"))
            before = int(start) - 1
            while before > 0 and "".join(lines).count(old) > 1:
                before -= 1
                old, new = lines[before] + old, lines[before] + new
            edits.append({"path": path, "old": old, "source": new})
    return edits


def investigator(task: Json) -> Callable[[Json], tuple[str, Json]]:
    """Searches for the maintainers' function, reads what it has found, and then sends their patch."""
    place, edits = task["gold_functions"][0], edits_of(task, task["patch"])

    def answer(request: Json) -> tuple[str, Json]:
        results = [it["content"] for it in request["messages"] if it["role"] == "tool"]
        if not results:
            return "search", {"pattern": rf"def {place['symbol'].rpartition('.')[2]}\(", "path": place["path"]}
        if len(results) == 1:
            return "read", {"places": [f"{results[0].partition(':')[0]}:{place['symbol']}"]}
        return "edit", {"edits": edits if results[1].startswith(f"--- {place['path']}:{place['symbol']}") else []}

    return answer


def patches(all_tasks: list[Json]) -> None:
    """Whether a run ends with the maintainers' patch, byte for byte. The command has the files of the red tests."""

    def outcome(task: Json) -> tuple[str, bool]:
        path = task["root"] / task["gold_files"][0]
        with patched(task, task["patch"]):
            wanted = path.read_bytes()
        with patched(task, task["test_patch"]), server(investigator(task)) as model:
            options = ["--no-templates", "--max-calls=1", *model, *named_tests(task)]
            run = switchback(task, "fix", *options, *own_tests(task))
        with patched(task, *filter(None, [run.get("patch")])):
            is_same = path.read_bytes() == wanted and run["patch"].count("diff --git") == 1
        findings = [f"[{it['gate']}] {it['message']}" for it in run.get("findings", [])]
        print(task["id"], run["status"], is_same, run.get("error") or findings or run.get("closest") or "", flush=True)
        return run["status"], is_same

    results = each(outcome, all_tasks)
    print(f"the maintainers' patch for {sum(it for _, it in results)} of {len(results)}")
    print(dict(Counter(status for status, _ in results)))


def reproductions(all_tasks: list[Json]) -> None:
    """Whether the maintainers' tests are taken as the reproduction of their issue."""

    def is_taken(task: Json) -> bool:
        edits = edits_of(task, task["test_patch"])
        files = [it for it in own_tests(task)[1 + len(PYTEST) :] if (task["root"] / it).exists()]
        with server(lambda _: ("edit", {"edits": edits})) as model:
            run = switchback(
                task, "fix", "--reproduce", "--no-templates", "--max-calls=1", *model, "--", *PYTEST, *files
            )
        notes = [it for it in run.get("notes", []) if "reproduces the issue" in it or "was not used" in it]
        print(task["id"], run.get("error") or notes or run.get("faults") or run.get("remaining"), flush=True)
        return any("reproduces the issue" in it for it in notes)

    print(f"taken for {sum(each(is_taken, all_tasks))} of {len(all_tasks)}")


def first_request(all_tasks: list[Json]) -> None:
    """The seconds until a model is asked, with the whole suite as the command and nothing cached; at most 120."""

    def seconds(task: Json) -> float:
        asked = threading.Event()

        def answer(_: Json) -> tuple[str, Json]:
            asked.set()
            return "list", {"path": "."}

        with patched(task, task["test_patch"]), server(answer) as model, tempfile.TemporaryDirectory() as home:
            Path(home, "issue").write_text(task["issue"])
            command = [sys.argv[1], "--no-servers", "fix", f"--issue={home}/issue", *model, *named_tests(task)]
            env = os.environ | {"SWITCHBACK_HOME": f"{home}/home"}
            began, null = time.monotonic(), subprocess.DEVNULL
            with subprocess.Popen(
                [*command, "--", *PYTEST], cwd=task["root"], env=env, stdout=null, stderr=null
            ) as run:
                while not asked.wait(0.1) and run.poll() is None and time.monotonic() - began < 120:
                    pass
                took = time.monotonic() - began if asked.is_set() else float("inf")
                run.send_signal(signal.SIGTERM)
        print(task["id"], f"{took:.0f} s", flush=True)
        return took

    times = [seconds(task) for task in all_tasks]
    print(f"within 60 s for {sum(it <= 60 for it in times)} of {len(times)}; median {statistics.median(times):.0f} s")


if __name__ == "__main__":
    measures = {it.__name__: it for it in (ranking, patches, reproductions, first_request)}
    measures[sys.argv[3].replace("-", "_")](tasks(Path(sys.argv[2]), Path(sys.argv[4]), sys.argv[5:] or ["held-out"]))
