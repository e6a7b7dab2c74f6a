"""Takes a file of SWE-bench's rows to predictions, with switchback and with mini-swe-agent on the same model.

Usage: swe_bench.py SWITCHBACK ROWS OUT --model MODEL [OPTIONS]

Neither tool sees the grading tests. mini-swe-agent's commands run under bubblewrap, with no network.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from subjects import quiet
from verdicts import Json

MINI = "mini-swe-agent==2.4.6"
SETUP = "python3 -m venv .venv && .venv/bin/pip install --quiet --editable . pytest"
GIVEN = ["instance_id", "repo", "base_commit", "problem_statement", "setup", "command"]


@dataclass
class Result:
    status: str
    patch: str
    tokens: int
    cost: float
    seconds: float


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("switchback")
    parser.add_argument("rows", type=Path)
    parser.add_argument("out", type=lambda path: Path(path).resolve())
    parser.add_argument("--model", required=True, help="as both tools spell it, such as anthropic/claude-sonnet-5-5")
    parser.add_argument("--base-url", help="of a server that speaks OpenAI's protocol")
    parser.add_argument("--repos", type=Path, default=Path(), help="a folder of clones, named OWNER__NAME")
    parser.add_argument("--setup", default=SETUP, help="makes .venv in a checkout, for a row with no `setup`")
    parser.add_argument("--time", type=int, default=1800, help="seconds for each task")
    parser.add_argument("--max-cost", type=float, default=3, help="dollars for each task, if the model is hosted")
    return parser.parse_args()


def read_lines(path: Path) -> list[Json]:
    return [json.loads(line) for line in path.read_text().splitlines() if line.strip()]


def write_lines(path: Path, rows: list[Json]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def run_switchback(options: argparse.Namespace, tasks: list[Json]) -> list[Result]:
    out = options.out / "switchback"
    write_lines(options.out / "tasks.jsonl", tasks)
    server = [f"--base-url={options.base_url}"] if options.base_url else [f"--max-cost={options.max_cost}"]
    limits = [f"--time={options.time}", f"--worker-timeout={options.time}"]
    batch = ["batch", options.out / "tasks.jsonl", f"--out={out}", f"--repos={options.repos}", "--reproduce"]
    subprocess.run([options.switchback, *batch, f"--model={options.model}", *server, *limits], check=False)
    results = {row["id"]: row for row in read_lines(out / "results.jsonl")}
    rows = [results[task["instance_id"]] for task in tasks]
    return [Result(row["status"], row["patch"], row["tokens"], row["cost"], row["seconds"]) for row in rows]


def check_out(task: Json, repos: Path, root: Path) -> None:
    """The task's commit alone, so that no later one gives the answer away."""
    clone = repos.resolve() / task["repo"].replace("/", "__")
    source = str(clone) if clone.exists() else f"https://github.com/{task['repo']}"
    quiet(["git", "init"], root)
    quiet(["git", "fetch", "--depth=1", "--", source, task["base_commit"]], root)
    quiet(["git", "checkout", "FETCH_HEAD"], root)
    quiet(["sh", "-c", task["setup"]], root)


def run_mini(options: argparse.Namespace, task: Json) -> Result:
    trajectory = options.out / "mini-swe-agent" / f"{task['instance_id']}.json"
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        check_out(task, options.repos, root)
        python = (root / ".venv/bin/python").resolve().parents[1]
        shown = [path for path in ["/usr", "/bin", "/lib", "/lib64", "/etc", str(python)] if Path(path).exists()]
        wrapper = [
            "--unshare-all",
            "--clearenv",
            "--new-session",
            "--proc",
            "/proc",
            "--dev",
            "/dev",
            "--tmpfs",
            "/tmp",
        ]
        wrapper += [word for path in shown for word in ("--ro-bind", path, path)]
        settings = {
            "agent.wall_time_limit_seconds": options.time,
            "agent.cost_limit": options.max_cost,
            "environment.cwd": folder,
            "environment.wrapper_args": wrapper,
            "environment.env.PATH": f"{root}/.venv/bin:/usr/bin:/bin",
            "model.cost_tracking": "ignore_errors",
            "model.model_kwargs.api_base": options.base_url,
        }
        command = [options.out / "tools/bin/mini", "--agent-class=default", "--environment-class=bubblewrap"]
        command += ["--config=mini.yaml", *(f"--config={key}={json.dumps(value)}" for key, value in settings.items())]
        command += [f"--model={options.model}", f"--output={trajectory}", f"--task={task['problem_statement']}"]
        env = {"OPENAI_API_KEY": "none", **os.environ, "MSWEA_CONFIGURED": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        began = time.monotonic()
        ran = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        seconds = time.monotonic() - began
        patch = quiet(["git", "diff"], root)
    if not trajectory.exists():
        sys.exit(f"mini-swe-agent did not start:\n{ran.stderr[-2000:]}")
    record = json.loads(trajectory.read_text())
    replies = [message["extra"]["response"] for message in record["messages"] if "response" in message.get("extra", {})]
    tokens = sum(reply["usage"]["total_tokens"] for reply in replies)
    return Result(record["info"]["exit_status"], patch, tokens, record["info"]["model_stats"]["instance_cost"], seconds)


def main() -> None:
    options = parse_options()
    (options.out / "mini-swe-agent").mkdir(parents=True, exist_ok=True)
    if not (options.out / "tools/bin/mini").exists():
        quiet([sys.executable, "-m", "venv", "tools"], options.out)
        quiet(["tools/bin/pip", "install", MINI], options.out)
    defaults = {"setup": options.setup, "command": [".venv/bin/python", "-m", "pytest"]}
    tasks = [defaults | {key: row[key] for key in GIVEN if key in row} for row in read_lines(options.rows)]
    ours = run_switchback(options, tasks)
    theirs = [run_mini(options, task) for task in tasks]
    predictions = [
        {"instance_id": task["instance_id"], "model_name_or_path": options.model, "model_patch": result.patch}
        for task, result in zip(tasks, theirs, strict=True)
    ]
    write_lines(options.out / "mini-swe-agent/predictions.jsonl", predictions)
    for tool, results in [("switchback", ours), ("mini-swe-agent", theirs)]:
        for task, result in zip(tasks, results, strict=True):
            print(
                f"{tool:15}{task['instance_id']:32}{result.status:22}{result.tokens:8} tokens {result.seconds:6.0f} s"
            )
        print(
            f"{tool:15}{sum(bool(it.patch) for it in results)} patches for {len(tasks)} tasks:"
            f" {sum(it.tokens for it in results)} tokens, ${sum(it.cost for it in results):.2f},"
            f" {sum(it.seconds for it in results):.0f} s; see {options.out / tool}/predictions.jsonl"
        )


if __name__ == "__main__":
    main()
