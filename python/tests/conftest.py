import subprocess

import pytest

BUGGY = "def add(a, b):\n    return a - b\n"
RIGHT = "def add(a, b):\n    return a + b\n"
TEST = "from calc import add\n\ndef test_add():\n    assert add(2, 3) == 5\n"
HIDDEN = "from calc import add\n\ndef test_more():\n    assert add(70, 7) == 77, 'MARKER'\n"


def git(folder, *words):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """Its bug is mended on another branch."""
    monkeypatch.setenv("SWITCHBACK_HOME", str(tmp_path / "home"))
    (root := tmp_path / "project").mkdir()
    for name, text in [("calc.py", BUGGY), ("test_calc.py", TEST), ("test_hidden.py", HIDDEN)]:
        (root / name).write_text(text)
    for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Start"], ["checkout", "-b", "answer"]):
        git(root, *words)
    (root / "calc.py").write_text(RIGHT)
    git(root, "commit", "-am", "MARKER")
    git(root, "checkout", "main")
    return root
