"""Batches and pools of environments on a Ray cluster. Ray schedules the work, and retries it when a node is lost.

Each node needs this package, the `switchback` program, and a way to the repositories.
"""

import atexit
import json
import os
import secrets
import shutil
import site
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ray
from ray.util import ActorPool

from .client import Task, program
from .policy import Policy, Step, rollout

RETRIES = 3


def connect() -> None:
    """Joins the cluster of $RAY_ADDRESS, or else starts one on this machine that asks no cloud's metadata address."""
    if ray.is_initialized():
        return
    if os.environ.get("RAY_ADDRESS", "local") not in ("", "local"):
        ray.init()
        return
    # Even with usage reporting off, a head asks those addresses where it is, unless its home folder has this file.
    home = tempfile.mkdtemp(prefix="switchback-ray-")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    Path(home, "ray_bootstrap_config.yaml").write_text("{}", encoding="utf-8")
    usual = str(Path.home())
    os.environ.update(HOME=home, PYTHONUSERBASE=site.getuserbase(), RAY_USAGE_STATS_ENABLED="0")
    # Ray would keep its token in that folder, where the workers do not look.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    try:
        ray.init(address="local", include_dashboard=False, runtime_env={"env_vars": {"HOME": usual}})
    finally:
        os.environ["HOME"] = usual


def _fix(line: str, folder: str, options: Sequence[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as work:
        Path(work, "task.jsonl").write_text(line, encoding="utf-8")
        words = [program(), "--json", "-C", work, "batch", "task.jsonl", "--out=out", f"--repos={folder}", *options]
        # Ray's workers are killed with their node, and this must not outlive one.
        done = subprocess.run(["setpriv", "--pdeathsig", "TERM", *words], capture_output=True, check=False)
    answer = json.loads(done.stdout)
    if "results" not in answer or answer["results"][0]["status"] == "unfinished":
        raise ChildProcessError(answer.get("error", {}).get("message", "it was interrupted"))
    result: dict[str, Any] = answer["results"][0]
    return result


def run_batch(file: str | Path, out: str | Path, options: Sequence[str] = (), cpus: float = 1) -> list[dict[str, Any]]:
    """As `switchback batch FILE --out OUT OPTIONS…`, with each task on some node. It goes on where an earlier call or
    command stopped. `options` bound each task; there is no total."""
    connect()
    journal, folder = Path(out, "journal.jsonl"), str(Path(file).resolve().parent)
    journal.parent.mkdir(parents=True, exist_ok=True)
    journal.touch()
    past = [_object(it) for it in journal.read_text(encoding="utf-8").split("\n")]
    known = {it.get("id") for it in past if it.get("status") not in ("error", "unfinished")}
    fix = ray.remote(num_cpus=cpus, max_retries=RETRIES, retry_exceptions=True)(_fix)
    running = {}
    for line in Path(file).read_text(encoding="utf-8-sig").split("\n"):
        name = _object(line).get("id", _object(line).get("instance_id"))
        if isinstance(name, str) and name not in known:
            known.add(name)
            running[fix.remote(line, folder, list(options))] = name
    while running:
        [done], _ = ray.wait(list(running))
        name = running.pop(done)
        try:
            result = ray.get(done) | {"id": name}
        except ray.exceptions.RayError as error:
            result = {"id": name, "status": "error", "error": {"message": str(error).strip().rpartition("\n")[2]}}
        with journal.open("a", encoding="utf-8") as lines:
            lines.write(f"\n{json.dumps(result)}\n")
    # The command writes the results and the predictions from the journal.
    words = [program(), "--json", "batch", str(file), f"--out={out}", "--collect", *options]
    answer = json.loads(subprocess.run(words, capture_output=True, check=False).stdout)
    if "results" not in answer:
        raise ChildProcessError(answer["error"]["message"])
    results: list[dict[str, Any]] = answer["results"]
    return results


def _object(line: str) -> dict[str, Any]:
    try:
        value = json.loads(line)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


class _Player:
    def __init__(self, options: dict[str, Any]) -> None:
        self.options = options
        self.tasks: dict[str, Task] = {}

    def play(self, path: str, policy: Policy, max_steps: int) -> list[Step]:
        if path not in self.tasks:
            self.tasks[path] = Task(path, **self.options)
        with self.tasks[path].reset() as episode:
            return rollout(episode, policy, max_steps)


class Pool:
    """Actors that keep their tasks warm between rollouts. `options` are those of `Task`."""

    def __init__(self, size: int, **options: Any) -> None:
        connect()
        player: Any = ray.remote(num_cpus=1, max_restarts=RETRIES, max_task_retries=RETRIES)(_Player)
        self._actors = [player.remote(options) for _ in range(size)]

    def rollouts(self, paths: Sequence[str | Path], policy: Policy, max_steps: int = 50) -> list[list[Step]]:
        """One for each path, in their order."""
        pool = ActorPool(self._actors)
        return list(pool.map(lambda actor, path: actor.play.remote(str(path), policy, max_steps), list(paths)))

    def close(self) -> None:
        for actor in self._actors:
            ray.kill(actor)
