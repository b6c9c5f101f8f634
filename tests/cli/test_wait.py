import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from taskpanel.cli import wait
from tests.support.agent_files import append, session_id, todo, todo_line, transcript_path
from tests.support.ledgers import put


@pytest.fixture
def wait_through(run, monkeypatch):
    """Runs `wait`, and once it has had its first look at the list, `change`."""
    looked, verdict = threading.Event(), wait._verdict
    monkeypatch.setattr(wait, "_verdict", lambda *given: (verdict(*given), looked.set())[0])

    def wait_through(change, name="work"):
        with ThreadPoolExecutor() as pool:
            result = pool.submit(run, "wait", name, "--timeout", 30)
            assert looked.wait(30)
            change()
            return result.result()

    return wait_through


def reset(folder):
    """As the agent does it."""
    files = list(folder.glob("*.json"))
    (folder / ".highwatermark").write_text(str(len(files)))
    for file in files:
        file.unlink()


def test_a_complete_list_needs_no_waiting_and_is_left_alone(run, folder, home):
    put(folder, 1, "completed")
    assert run("wait", "work", "--timeout", 0) == (0, "", "")
    assert [path.name for path in folder.iterdir()] == ["1.json"]
    assert not (home / "state").exists()


def test_it_returns_when_the_last_task_completes(wait_through, folder):
    put(folder, 1, "completed")
    put(folder, 2)
    assert wait_through(lambda: put(folder, 2, "completed")) == (0, "", "")


def test_it_waits_for_a_list_that_does_not_exist_yet(wait_through, folder):
    assert wait_through(lambda: put(folder, 1, "completed")) == (0, "", "")


def test_a_reset_that_follows_at_once_is_still_a_completion(wait_through, folder):
    put(folder, 1)
    put(folder, 2, "in_progress")

    def finish_and_reset():
        put(folder, 1, "completed")
        put(folder, 2, "completed")
        reset(folder)

    assert wait_through(finish_and_reset) == (0, "", "")


@pytest.mark.parametrize("remove", [reset, shutil.rmtree])
def test_tasks_that_vanish_unfinished_exit_3(wait_through, folder, remove):
    put(folder, 1, "completed")
    put(folder, 2)
    put(folder, 3)
    assert wait_through(lambda: remove(folder)) == (3, "", "2 unfinished tasks vanished.\n")


def test_a_timeout_exits_124(run, folder):
    put(folder, 1, "completed")
    put(folder, 2)
    assert run("wait", "work", "--timeout", 0.05) == (124, "", "Timed out at 1/2.\n")


def test_an_unreadable_file_may_be_an_open_task(run, folder):
    put(folder, 1, "completed")
    (folder / "2.json").write_text("{")
    assert run("wait", "work", "--timeout", 0).status == 124


def test_a_list_whose_name_only_starts_as_typed_is_not_what_it_waits_for(run, config):
    put(config / "tasks" / "job-10", 1, "completed")
    status, _, err = run("wait", "job-1", "--timeout", 0)
    assert (status, "job-10 is not" in err) == (124, True)
    put(config / "tasks" / session_id("a"), 1, "completed")
    assert run("wait", session_id("a")[:8], "--timeout", 0).status == 0


def test_some_old_complete_list_is_not_what_a_bare_wait_waits_for(run, folder):
    put(folder, 1, "completed")
    assert run("wait", "--timeout", 0).status == 124


@pytest.mark.parametrize(("todos", "status"), [([todo("a", "completed")], 0), ([], 3)])
def test_it_follows_a_todo_list(wait_through, config, project, todos, status):
    path = append(transcript_path(config, project, session_id(1)), todo_line(todo("a")))
    assert wait_through(lambda: append(path, todo_line(*todos)), session_id(1)).status == status
