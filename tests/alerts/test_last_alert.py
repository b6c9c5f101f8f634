"""A real panel that closes with its agent."""

import json
import time

from taskpanel.vendors.claude.stand_in import StandIn
from tests.support.agent_files import processes
from tests.support.terminal import TASKPANEL, Terminal
from tests.support.waiting import wait_until


def test_it_tells_of_the_death_before_it_closes(config, tmp_path):
    agent, log = StandIn(config, 1, tmp_path, "shop", "main", time.time), tmp_path / "events"
    with processes() as spawn:
        process = spawn()
        agent.pid = process.pid
        agent.edit("a.py")
        command = [TASKPANEL, f"--until-pid={process.pid}", "--notify", f"--on-event=cat >> {log}"]
        with Terminal(command, cwd=tmp_path) as terminal:
            terminal.shows("a.py")
            process.kill()
            assert terminal.exit_status() == 0
            assert b"has gone" in terminal.output
    assert json.loads(wait_until(lambda: log.exists() and log.read_text()))["state"] == "gone"
