import json
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import loopback
import pytest
from conftest import RIGHT

from switchback_env.client import program
from switchback_env.cluster import Pool, run_batch


@pytest.fixture
def kill_a_node(repository):
    with loopback.cluster() as kill:
        yield kill


def test_a_lost_node_changes_no_result(kill_a_node, repository, tmp_path):
    begun, go = tmp_path / "begun", tmp_path / "go"
    setup = f"echo >>{begun}; until [ -e {go} ]; do sleep 0.1; done"
    tasks = [{"id": f"task{it}", "repository": "project", "revision": "main", "setup": setup} for it in range(3)]
    lines = [*map(json.dumps, tasks), "{oops", json.dumps({"id": "lost", "repository": "./nowhere"})]
    (file := tmp_path / "tasks.jsonl").write_text("\n".join(lines))

    def lose_a_node():
        while not begun.exists() or len(begun.read_text()) < 2:
            time.sleep(0.1)
        kill_a_node()
        go.touch()

    threading.Thread(target=lose_a_node, daemon=True).start()
    results = run_batch(file, tmp_path / "ray")
    assert len(begun.read_text()) == 4, "one task was begun twice"
    local = subprocess.run([program(), "--json", "batch", file], cwd=repository, capture_output=True, check=False)
    ours, theirs = (
        [(it["id"], it["status"], it["patch"]) for it in all] for all in (results, json.loads(local.stdout)["results"])
    )
    assert ours == theirs and [it[1] for it in ours] == ["fixed"] * 3 + ["error"] * 2

    class Knowing:
        def choose(self, observation):
            return 0 if observation["diff"] else [{"path": "calc.py", "source": right}]

    right, pool = RIGHT, Pool(1, command=[sys.executable, "-m", "pytest"])
    assert [steps[-1]["outcome"] for steps in pool.rollouts([repository] * 2, Knowing())] == ["accepted"] * 2
    pool.close()


def test_the_example_makes_no_request_of_its_own(repository, tmp_path):
    task = {"id": "a", "repository": "project", "setup": f'test "$HOME" = "{Path.home()}"'}
    (file := tmp_path / "tasks.jsonl").write_text(json.dumps(task))
    example = Path(__file__).parents[1] / "examples/on_ray.py"
    # Any HTTP request of Ray's would come to this proxy, and go no further.
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        variables = {"http_proxy": address, "https_proxy": address, "no_proxy": "127.0.0.1,localhost"}
        variables |= {"RAY_ADDRESS": "", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        words = [sys.executable, example, file, tmp_path / "out"]
        done = subprocess.run(words, env=os.environ | variables, capture_output=True, text=True, check=False)
        assert "a fixed" in done.stdout, done.stderr
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
