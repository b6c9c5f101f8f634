"""Ctrl+Z stops an agent's process, and changes none of its files."""

import signal
import sys

import pytest

from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.model import AgentProgress
from taskpanel.cli import main
from taskpanel.layout.board import BoardRows
from taskpanel.layout.line import plain
from taskpanel.settings.model import Settings
from tests.layout.tables import look
from tests.support.agent_files import processes, put_session, session_id
from tests.support.waiting import wait_until


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no job control")
@pytest.mark.parametrize(("status", "state"), [("busy", "working"), ("waiting", "waiting")])
def test_a_suspended_agent_neither_works_nor_waits_until_it_goes_on(
    config, home, status, state, capsys
):
    with processes() as spawn:
        process = spawn()
        put_session(config, session_id("a"), home, process.pid, status=status)
        machine = Machine(Settings(config_dir=config)).scan()

        def agent_after(signal_number):
            process.send_signal(signal_number)
            machine.scan_those_of(wait_until(lambda: machine.unsettled))
            return machine.agents[0]

        stopped = agent_after(signal.SIGSTOP)
        assert (stopped.state, stopped.is_suspended, machine.unsettled) == ("unknown", True, set())
        ((row, *_),) = BoardRows([AgentProgress(stopped)], {}, look()).lines(0, 60, 9)
        assert "suspended" in plain(row)
        assert main(["status", "--all"]) == 0
        assert capsys.readouterr().out == "1 suspended\n"
        resumed = agent_after(signal.SIGCONT)
        assert (resumed.state, resumed.is_suspended) == (state, False)
