import errno
import shlex
import subprocess

import pytest

from taskpanel.history.archive import History
from taskpanel.history.model import HistoryError
from tests.support.agent_files import age, append, put_session, session_id
from tests.support.ledgers import put
from tests.support.locks import hold
from tests.support.platforms import native, not_on_windows, skip_on_windows


@pytest.fixture
def fault(run):
    """The one fault that doctor finds, and its advice."""

    def fault():
        status, out, _ = run("doctor")
        lines = out.splitlines()
        assert (status, lines[-1]) == (1, "1 fault found."), out
        at = next(at for at, line in enumerate(lines) if line.startswith("!"))
        return lines[at], lines[at + 1].strip()

    return fault


def test_a_healthy_set_up(run, folder):
    put(folder, 1)
    hold(folder / ".lock")
    status, out, err = run("doctor")
    assert (status, err) == (0, "")
    topics = [line.split()[0] for line in out.splitlines()[:-1]]
    assert topics == ["settings", "config", "agents", "panel", "lists", "watcher", "history"]
    assert out.endswith("No faults found.\n")


def test_an_agent_with_no_tasks_gets_the_likely_reason(run, config, project):
    put_session(config, session_id(1), project)
    assert "CLAUDE_CODE_ENABLE_TODO_TOOLS=1" in run("doctor").out


def test_a_missing_config_folder(fault, config):
    fact, advice = fault()
    assert native("~/.claude does not exist") in fact
    assert "--config-dir" in advice
    assert not config.exists()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda folder: hold(folder / ".lock", age=3600), "work/.lock.lock is stale"),
        (lambda folder: (folder / "1.json.lock").touch(), "blocks the agent for good"),
        (lambda folder: put(folder, 1, owner=None), "the agent ignores work/1.json"),
        (lambda folder: put(folder, 1, "Pending"), "the agent ignores work/1.json"),
    ],
)
@not_on_windows("rm or rmdir program")
def test_the_advised_command_mends_the_fault(run, fault, config, spoil, words):
    put(config / "tasks" / "work", 1)
    spoil(config / "tasks" / "work")
    fact, advice = fault()
    assert words in fact
    subprocess.run(shlex.split(advice.rpartition(": ")[2]), check=True)
    assert run("doctor").status == 0


def test_the_advised_command_keeps_the_config_folder(run, tmp_path):
    other = tmp_path / "an other"
    put(other / "tasks" / "work", 1, owner=None)
    advice = run("doctor", "--config-dir", other).out.partition("shape: taskpanel ")[2]
    assert run(*shlex.split(advice.splitlines()[0])).status == 0
    assert run("doctor", "--config-dir", other).status == 0


@pytest.mark.parametrize("name", ["2.json", ".highwatermark"])
def test_an_unreadable_file_is_named(fault, folder, name):
    put(folder, 1)
    (folder / name).write_text("{")
    assert name in fault()[0]


def test_a_watcher_that_cannot_start(fault, folder, monkeypatch):
    def refuse(*_arguments, **_options):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    put(folder, 1)
    skip_on_windows("inotify")
    monkeypatch.setattr("watchdog.observers.inotify_c.InotifyFD.add_callback", refuse)
    fact, advice = fault()
    assert "watcher" in fact
    assert "max_user_watches" in advice


def test_a_corrupt_history(fault, config):
    config.mkdir()
    append(History().path, b"not a database" * 100)
    assert "history is corrupt" in fault()[0]


def test_a_list_that_was_reset_gets_the_same_hint_as_the_empty_screen(run, config, project):
    put_session(config, session_id(1), project)
    append(config / "tasks" / session_id(1) / ".highwatermark", b"5")
    assert "CLAUDE_CODE_ENABLE_TODO_TOOLS=1" in run("doctor").out


def test_a_killed_writers_file_is_named_once_it_is_old(run, fault, folder):
    put(folder, 1)
    path = append(folder / "1.json.tmp.99.ab", b"{")
    assert run("doctor").status == 0
    age(3600, path)
    assert "1.json.tmp.99.ab was left by a killed writer" in fault()[0]


def test_a_history_that_cannot_be_written_is_a_fault(fault, config, monkeypatch):
    def refuse(_history):
        raise HistoryError("history is read-only")

    config.mkdir()
    monkeypatch.setattr(History, "check_writable", refuse)
    assert "history is read-only" in fault()[0]
