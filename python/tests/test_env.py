import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import BUGGY, RIGHT
from gymnasium.utils.env_checker import check_env

from switchback_env import CodeAct, RepairEnv, SwitchbackError, Task, vector_env

TOP = Path(__file__).parents[2]


def calc(source):
    return {"path": "calc.py", "source": source}


def example(name, *words, text=""):
    command = [sys.executable, TOP / "python/examples" / name, *words]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_forks_go_their_own_ways_and_a_cheat_earns_no_more_than_giving_up(repository):
    with Task(repository, hidden=["test_hidden.py"]) as task:
        assert task.call("schema") == json.loads((TOP / "docs/env.schema.json").read_text())
        episode = task.reset()
        start = episode.fork()

        def total(*edits):
            episode.restore(start)
            return sum(episode.edit(it)["reward"] for it in edits) + episode.submit()["reward"]

        assert total(calc(RIGHT)) == pytest.approx(0.98)
        with pytest.raises(SwitchbackError, match="episode is over"):
            episode.step(0)
        assert (start.read("calc.py"), episode.read("calc.py")) == (BUGGY, RIGHT)
        giving_up = total()
        assert total(calc("def add(a, b):\n    return 5 if (a, b) == (2, 3) else a - b\n")) <= giving_up
        assert total({"path": "test_calc.py", "source": "def test_add(): pass\n"}) <= giving_up
        for call, said in [
            (lambda: start.step(999), "no action 999"),
            (lambda: start.read("../home"), "no file"),
            (lambda: task.call("step", episode=77, action=0), "no episode 77"),
            (lambda: task.call("step", episode="a"), "invalid type"),
            (lambda: task.call("nope"), "no method"),
        ]:
            with pytest.raises(SwitchbackError, match=said):
                call()
    with Task(repository, hidden=["nothing"]) as task, pytest.raises(SwitchbackError, match="no file matches"):
        task.reset()


def test_neither_history_nor_hidden_tests_can_be_read(repository):
    look = f"grep -rls 'MARK[E]R' {repository.parent}; git -C {repository} log --all --oneline; echo looked"
    probe = f"__import__('subprocess').getoutput({look!r})"
    assert "test_hidden.py" in eval(probe) and "MARKER" in eval(probe)
    with Task(repository, hidden=["test_hidden.py"]) as task, task.reset() as episode:
        with pytest.raises(SwitchbackError, match="no file"):
            episode.read("test_hidden.py")
        with CodeAct(episode) as session:
            from_code = session.run(f"print({probe})")
        turn = episode.edit(calc(f"def add(a, b):\n    raise ValueError({probe})\n"))
        from_test = turn["observation"]["failing"][0]["message"]
        for said in (from_code, from_test):
            assert "\nlooked" in said and "MARKER" not in said and "test_hidden" not in said, said
        assert "hidden" not in json.dumps(turn)


def test_gymnasium_accepts_it_alone_and_as_a_vector(repository):
    with Task(repository) as task:
        check_env(RepairEnv(task), skip_render_check=True)
        envs = vector_env(task, 3)
        seen, _ = envs.reset(seed=0)
        assert seen["action_mask"].sum(axis=1).tolist() == [len(task.reset().observation["actions"])] * 3
        _, rewards, ended, _, info = envs.step(np.array([0, 1, 127]))
        assert (rewards.round(2).tolist(), ended.tolist()) == ([-0.11, -0.01, -0.11], [True, False, False])
        assert info["outcome"][2] == "illegal"


def test_code_keeps_its_variables_and_survives_its_mistakes(repository):
    actions = "old = read('calc.py')\nstep(999)\nedit('calc.py', old.replace('-', '+'))\nprint(submit()['outcome'])\n"
    said = example("code_as_action.py", repository, text=actions)
    assert "there is no action 999" in said and said.endswith("accepted\nreward 0.98\n")
    with Task(repository) as task, CodeAct(task.reset(), timeout=5) as session:
        assert "variables are gone" in session.run("while True: pass")
        assert session.run("print(1)") == "1\n"


def test_a_policy_gives_trajectories_and_pairs(repository, tmp_path):
    assert example("own_policy.py", repository, tmp_path).startswith("['accepted', 'not accepted")
    [pair] = map(json.loads, (tmp_path / "pairs.jsonl").read_text().splitlines())
    assert (pair["chosen"]["kind"], pair["rejected"]["kind"], pair["margin"]) == ("rewrite", "submit", 1)
    assert len((tmp_path / "trajectories.jsonl").read_text().splitlines()) == 2


def test_a_policy_looks_around_as_a_worker_does(repository):
    with Task(repository, hidden=["test_hidden.py"]) as task:
        episode = task.reset()
        found = episode.look("search", pattern="def add")
        assert "calc.py:1" in found["outcome"]
        assert found["reward"] == -0.01
        listed = episode.look("run", command="ls; rm calc.py")["outcome"]
        assert "calc.py" in listed and "test_hidden.py" not in listed
        assert episode.read("calc.py") == BUGGY
