import os
import subprocess
import sys

import psutil
import pytest

from taskpanel.system import processes
from tests.support.platforms import skip_on_windows
from tests.support.waiting import wait_until


@pytest.fixture
def sleeper(tmp_path):
    """Starts a process that goes by a name of its own, and ends it after the test."""
    skip_on_windows("setsid")
    started = []

    def start(name, **options):
        # setsid gives the process its standard input as its terminal, if that is one.
        wrapper = ["setsid", "--ctty"] if options else ["setsid"]
        command = [*wrapper, "bash", "-c", 'exec -a "$0" sleep 60', str(tmp_path / name)]
        started.append(subprocess.Popen(command, cwd=tmp_path, **options))
        wait_until(lambda: psutil.Process(started[-1].pid).cmdline()[-1:] == ["60"])
        return started[-1].pid

    yield start
    for process in started:
        process.kill()
        process.wait()


def ours(folder):
    return list(processes.processes(lambda command: command[0].startswith(str(folder))))


def test_a_terminal_that_was_opened_after_the_first_look_is_known(sleeper, tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "_HAS_PROC", False)
    sleeper("unattended")
    assert [each.has_terminal for each in ours(tmp_path)] == [False]
    leader, follower = os.openpty()
    with open(leader), open(follower):
        pid = sleeper("attended", stdin=follower)
        assert [each.pid for each in ours(tmp_path) if each.has_terminal] == [pid]


@pytest.mark.parametrize("error", [SystemError, OSError])
@pytest.mark.parametrize("method", ["cmdline", "cwd"])
def test_an_error_for_one_process_hides_no_other(sleeper, tmp_path, monkeypatch, error, method):
    broken, sound = sleeper("broken"), sleeper("sound")
    original = getattr(psutil.Process, method)

    def failing(process):
        if process.pid == broken:
            raise error
        return original(process)

    monkeypatch.setattr(processes, "_HAS_PROC", False)
    monkeypatch.setattr(psutil.Process, method, failing)
    assert [(each.pid, each.cwd) for each in ours(tmp_path)] == [(sound, tmp_path)]


def test_one_scan_is_shared_until_its_block_ends(sleeper, tmp_path):
    with processes.one_scan():
        assert ours(tmp_path) == []
        pid = sleeper("late")
        assert ours(tmp_path) == []
    assert [each.pid for each in ours(tmp_path)] == [pid]


def test_a_process_that_has_ended_has_no_name_and_no_socket():
    ended = subprocess.Popen([sys.executable, "-S", "-c", ""])
    ended.wait()
    assert (processes.name_of(ended.pid), processes.listening_socket(ended.pid)) == ("", None)
