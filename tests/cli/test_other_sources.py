import json

import pytest

from tests.support.agent_files import append, session_id, todo, todo_line, transcript_path
from tests.support.ledgers import on_disk

WRITES = ["create New", "update 1 --status completed", "claim --owner me", "delete 1"]
SESSION = session_id("a")


@pytest.fixture
def lookalike(project):
    folder = project / ".tasks"
    folder.mkdir()
    for task in (
        {"id": 1, "subject": "One", "status": "open", "owner": "", "worktree": "x"},
        {"id": 2, "subject": "Two", "status": "pending", "owner": None, "blocked_by": [1]},
        {"id": "task_9_0042", "subject": "Three", "status": "in_progress"},
    ):
        name = str(task["id"]).removeprefix("task_")
        (folder / f"task_{name}.json").write_text(json.dumps(task))
    return folder


@pytest.fixture
def transcript(config, project):
    lines = todo_line(todo("old")) + todo_line(todo("a", "completed"), todo("b", "in_progress"))
    return append(transcript_path(config, project, SESSION), lines + b'{"toolUseResult":{"newTo')


def test_a_lookalike_ledger_is_read_through_dir(run, lookalike):
    assert run("show", "--dir", ".tasks").out.splitlines() == [
        "project  0/3",
        "○ 1           One",
        "◌ 2           Two  blocked by 1",
        "▸ task_9_0042 Three",
    ]
    assert run("task", "get", 1, "--dir", lookalike, "--json").json["worktree"] == "x"


@pytest.mark.parametrize("write", WRITES)
def test_a_lookalike_ledger_is_never_written(run, lookalike, write):
    before = on_disk(lookalike)
    status, out, err = run("task", *write.split(), "--dir", lookalike)
    assert (status, out) == (1, "")
    assert "read" in err
    assert on_disk(lookalike) == before
    assert len(list(lookalike.iterdir())) == 3


@pytest.mark.parametrize("name", [SESSION, SESSION[:6]])
def test_a_session_id_opens_its_todos(run, transcript, name):
    assert run("show", name).out.splitlines()[1:] == ["✓ 1 a", "▸ 2 Doing b"]
    assert run("status", name).out == "1/2 Doing b\n"


def test_a_session_id_opens_an_old_todos_file(run, config):
    todos = [{"id": "1", "content": "Old", "status": "pending", "priority": "high"}]
    append(config / "todos" / f"{SESSION}-agent-{SESSION}.json", json.dumps(todos).encode())
    assert [task["subject"] for task in run("show", SESSION, "--json").json["tasks"]] == ["Old"]


@pytest.mark.parametrize("write", WRITES)
def test_todos_are_never_written(run, config, transcript, write):
    status, _, err = run("task", *write.split(), "--list", SESSION)
    assert status == 1
    assert "only reads" in err
    assert not (config / "tasks").exists()
