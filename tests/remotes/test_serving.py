"""A command that ssh starts is in no tmux, and must find the one that holds the agent."""

import os
from pathlib import Path

from taskpanel.agents.model import Agent, KnownList
from taskpanel.remotes.serving import use_tmux_of
from taskpanel.system import tmux
from taskpanel.system.processes import ancestors
from taskpanel.tasks.source import ListRef
from tests.remotes.test_commands import put_agent
from tests.support.tmux import private_tmux


def test_it_finds_the_server_above_the_agent(monkeypatch):
    with private_tmux(monkeypatch) as server:
        pid = int(server("new-session", "-d", "-P", "-F", "#{pane_pid}", "sleep 600"))
        socket = server("display-message", "-p", "#{socket_path}").strip()
        known = KnownList(ListRef("work", Path()))
        agent = Agent("a", "codex", Path(), Path(), known, pid=pid, ancestors=ancestors(pid)[:1])
        monkeypatch.setenv("TMUX", "")
        assert not use_tmux_of([agent._replace(ancestors=(os.getpid(),))])
        assert use_tmux_of([agent])
        assert os.environ["TMUX"].startswith(f"{socket},")
        assert pid in tmux.panes()
        assert not use_tmux_of([agent])


def test_agent_opens_the_list_of_a_running_agent_from_any_folder(home, run):
    put_agent(home, status="busy")
    assert len(run("--agent", "shop", "--json").json["tasks"]) == 2
    assert "no running agent goes by 'api'" in run("--agent", "api").err
