"""What only a real process shows."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from taskpanel import TaskList
from tests.support.children import run_together
from tests.support.kernel_counts import wait_until_watching
from tests.support.ledgers import put
from tests.support.platforms import not_on_windows
from tests.support.terminal import TASKPANEL
from tests.support.waiting import wait_until


def test_python_dash_m_is_the_same_command():
    done = subprocess.run([sys.executable, "-m", "taskpanel", "restore", "1"], capture_output=True)
    assert (done.returncode, done.stdout) == (1, b"")
    assert done.stderr.startswith(b"taskpanel: no run 1")


@pytest.mark.parametrize("size", [1, 100_000], ids=["at the last flush", "while printing"])
def test_a_closed_pipe_is_quiet(folder, size):
    put(folder, 1, subject="x" * size)
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing) as pipe:
        done = subprocess.run([TASKPANEL, "show", "work"], stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize("line", ["events work", "events --all", "status work --follow"])
def test_a_command_that_follows_ends_with_its_reader_though_nothing_changes(folder, line):
    put(folder, 1)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([TASKPANEL, *line.split()], **pipes) as process:
        try:
            wait_until_watching(process.pid)
            if line.startswith("status"):
                assert process.stdout.readline() == b"0/1\n"
            process.stdout.close()
            assert (process.wait(30), process.stderr.read()) == (141, b"")
        finally:
            process.kill()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_to_a_full_disk_fails_with_one_line(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with open("/dev/full", "w") as full:
        done = subprocess.run([TASKPANEL, "status"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert "No space left" in line


@not_on_windows("output in another encoding than UTF-8")
def test_an_output_encoding_without_our_marks_gets_ascii(folder, monkeypatch):
    put(folder, 1, subject="修 x")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert subprocess.check_output([TASKPANEL, "show", "work"]).endswith(b"o 1 ? x\n")


@not_on_windows("SIGINT to send to one process")
def test_ctrl_c_ends_a_wait_quietly(folder):
    put(folder, 1)
    with subprocess.Popen(
        [TASKPANEL, "wait", "work", "--timeout", "60"], stderr=subprocess.PIPE
    ) as process:
        wait_until(lambda: psutil.Process(process.pid).num_threads() > 2)
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == (b"", 130)


def test_no_command_that_prints_imports_textual(folder):
    code = """
        import io, contextlib
        from taskpanel.cli import main
        lines = [
            "task create One", "task claim --owner me", "task update 1 --status completed",
            "task get 1", "task list", "show", "watch", "status", "wait", "lists", "task delete 1",
            "history", "restore 1", "doctor", "completion bash", "__complete s", "beside -- agent",
        ]
        import os
        os.environ.update(CLAUDE_CODE_TASK_LIST_ID="work", PATH="")
        with contextlib.redirect_stdout(io.StringIO()):
            result = [[line for line in lines if main(line.split())], "textual" in sys.modules]
    """
    assert run_together(code, folder) == [[[], False]]


@pytest.mark.parametrize("line", ["status work", "task list --list work"])
def test_reading_loads_nothing_that_only_watching_or_writing_needs(folder, line):
    put(folder, 1)
    command = [sys.executable, "-X", "importtime", "-m", "taskpanel", *line.split()]
    report = subprocess.run(command, capture_output=True, text=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "taskpanel.cli.target" in loaded
    assert loaded & {"textual", "rich", "watchdog", "filelock", "sqlite3", "msgspec"} == set()


@pytest.mark.parametrize("closed", [">&-", "<&-", "2>&-", "<&- >&- 2>&-"])
@not_on_windows("POSIX shell")
def test_a_closed_stream_stops_no_command(folder, closed):
    put(folder, 1, status="completed")
    statuses = {
        "work": 0,
        "--all": 0,
        "status --status-line": 1,
        "task import --list work": 1,
        "hook": 0,
        "wait work": 0,
        "task create Two --list work": 0,
    }
    for line, status in statuses.items():
        done = subprocess.run(
            ["sh", "-c", f"taskpanel {line} {closed}"], input="", capture_output=True, text=True
        )
        assert done.returncode == status, line
        assert "Traceback" not in done.stdout + done.stderr
    assert (folder / "2.json").exists()


@pytest.mark.parametrize("command", [["show", "work"], ["report", "--verbose"]])
def test_output_into_a_pipe_is_utf_8_with_plain_line_ends(command, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    tasks = TaskList("work")
    tasks.update(tasks.create("테스트 고치기").id, status="completed")
    output = subprocess.check_output([sys.executable, "-m", "taskpanel", *command])
    assert "테스트 고치기".encode() in output
    assert b"\r" not in output
