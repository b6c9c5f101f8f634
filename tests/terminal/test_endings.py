import sys

import pytest

from tests.support.ledgers import put
from tests.support.platforms import signals

_BROKEN = """
import sys
from taskpanel.cli import main
from {module} import {owner}

def fail(*_):
    raise RuntimeError("broken on purpose")

{owner}.{method} = fail
sys.exit(main())
"""


@pytest.fixture
def panel(start, folder):
    put(folder, 1, "in_progress")
    terminal = start("work")
    terminal.shows("Task 1")
    assert not terminal.is_restored
    return terminal


@pytest.mark.parametrize("key", ["q", "\x03"])
def test_a_quit_key_exits_0_and_restores_the_terminal(panel, key):
    panel.type(key)
    assert panel.exit_status() == 0
    panel.until(lambda: panel.is_restored)


@pytest.mark.parametrize("number", signals("SIGTERM", "SIGHUP", "SIGINT"))
def test_a_signal_ends_the_panel_and_restores_the_terminal(panel, number):
    panel.process.send_signal(number)
    assert panel.exit_status() == 128 + number
    panel.until(lambda: panel.is_restored)


def test_a_closed_terminal_ends_the_panel(panel):
    panel.hang_up()
    assert panel.exit_status() != 0


def test_a_closed_terminal_ends_a_panel_that_gets_no_signal(start, folder, home):
    put(folder, 1, "in_progress")
    ended = home / "ended"
    # In a session of its own, the panel is told nothing when its terminal goes.
    script = f"""
import subprocess, sys, signal, pathlib
signal.signal(signal.SIGHUP, signal.SIG_IGN)
status = subprocess.call([sys.executable, "-m", "taskpanel", "work"], start_new_session=True)
pathlib.Path({str(ended)!r}).write_text(str(status))
"""
    terminal = start(program=(sys.executable, "-c", script))
    terminal.shows("Task 1")
    terminal.hang_up()
    terminal.exit_status()
    assert ended.read_text() != "0"


@pytest.mark.parametrize(
    ("module", "owner", "method"),
    [("taskpanel.ui.list_page", "ListPage", "draw"), ("taskpanel.store.feed", "Feed", "pull")],
)
def test_a_crash_exits_non_zero_with_its_cause_and_restores_the_terminal(
    start, folder, module, owner, method
):
    put(folder, 1)
    code = _BROKEN.format(module=module, owner=owner, method=method)
    terminal = start("work", program=(sys.executable, "-c", code))
    assert terminal.exit_status() == 1
    terminal.until(lambda: terminal.is_restored and b"broken on purpose" in terminal.output)
