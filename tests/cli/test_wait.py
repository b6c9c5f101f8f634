import os
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from taskpanel.cli import following
from tests.support.agent_files import (
    append,
    created_line,
    processes,
    put_session,
    reply_line,
    result_line,
    session_id,
    todo,
    todo_line,
    transcript_path,
)
from tests.support.kernel_counts import wait_until_watching
from tests.support.ledgers import put
from tests.support.terminal import TASKPANEL
from tests.support.waiting import wait_until


@pytest.fixture
def wait_through(run, monkeypatch):
    """Runs `wait`, and once it has had its first look at the list, `change`."""
    looked, verdict = threading.Event(), following._WaitCondition.verdict
    monkeypatch.setattr(
        following._WaitCondition, "verdict", lambda *given: (verdict(*given), looked.set())[0]
    )

    def wait_through(change, name="work", *options):
        with ThreadPoolExecutor() as pool:
            result = pool.submit(run, "wait", name, "--timeout", 30, *options)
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


@pytest.fixture
def wait_stopped_through(folder):
    """Runs `wait` in a process that is stopped for the whole of `change`."""

    def wait_stopped_through(change):
        put(folder, 1)
        with subprocess.Popen([TASKPANEL, "wait", "work"], stderr=subprocess.PIPE) as process:
            try:
                wait_until_watching(process.pid)
                process.send_signal(signal.SIGSTOP)
                os.waitpid(process.pid, os.WUNTRACED)
                change()
                process.send_signal(signal.SIGCONT)
                return process.communicate(timeout=60)[1].decode(), process.returncode
            finally:
                process.kill()

    return wait_stopped_through


@pytest.mark.parametrize("remove", [reset, shutil.rmtree])
def test_an_end_that_nobody_saw_is_neither_success_nor_loss(wait_stopped_through, folder, remove):
    message, status = wait_stopped_through(lambda: (put(folder, 1, "completed"), remove(folder)))
    assert (status, "not seen" in message) == (8, True)


def test_history_tells_that_a_task_was_claimed_and_deleted(wait_stopped_through, run):
    def claim_and_delete():
        for words in ("claim --owner ci", "delete 1"):
            assert run("task", *words.split(), "--list", "work").status == 0

    assert wait_stopped_through(claim_and_delete) == ("1 unfinished task vanished.\n", 3)


def test_a_transcript_tells_that_a_list_was_completed_and_reset(
    wait_stopped_through, config, folder, project
):
    path, where = transcript_path(config, project, session_id(1)), {"cwd": str(project)}
    append(folder / ".lock", b"")
    append(path, reply_line(("create-1", "TaskCreate", {}), **where) + created_line(1, **where))

    def finish_and_reset():
        put(folder, 1, "completed")
        call = "c1", "TaskUpdate", {"taskId": "1", "status": "completed"}
        done = {"success": True, "taskId": "1", "updatedFields": ["status"]}
        done["statusChange"] = {"from": "pending", "to": "completed"}
        append(path, reply_line(call, reply="m2", **where) + result_line("c1", done, **where))
        reset(folder)

    assert wait_stopped_through(finish_and_reset) == ("", 0)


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


def test_a_wait_that_starts_before_its_agent_ends_when_that_has_gone(
    run, monkeypatch, config, project
):
    live, verdict = [], following._WaitCondition.verdict

    def judge_and_note(judge, view):
        live.append(view.choice.live)
        return verdict(judge, view)

    monkeypatch.setattr(following._WaitCondition, "verdict", judge_and_note)
    (config / "sessions").mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor() as pool, processes() as spawn:
        result = pool.submit(run, "wait", "--until=complete", "--until=gone", "--timeout=30")
        wait_until(lambda: live)
        agent = spawn()
        put_session(config, session_id(1), project, agent.pid)
        wait_until(lambda: any(live))
        assert not result.done()
        agent.kill()
        assert result.result().status == 5


@pytest.mark.parametrize(("todos", "status"), [([todo("a", "completed")], 0), ([], 3)])
def test_it_follows_a_todo_list(wait_through, config, project, todos, status):
    path = append(transcript_path(config, project, session_id(1)), todo_line(todo("a")))
    assert wait_through(lambda: append(path, todo_line(*todos)), session_id(1)).status == status
