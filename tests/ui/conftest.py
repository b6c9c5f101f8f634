import time

import pytest

from taskpanel.vendors.claude.stand_in import StandIn
from tests.support.agent_panes import agents_in_tmux


@pytest.fixture
def start_in_pane(monkeypatch, config):
    with agents_in_tmux(monkeypatch, config) as start:
        yield start


@pytest.fixture
def start_agent(config):
    """Starts a working agent in the project of this name. The panel's own project is `shop`."""
    started = []

    def start(project="shop", seconds_ago=0.0):
        cwd = config.parent / project
        agent = StandIn(config, len(started) + 1, cwd, project, "main", time.time, seconds_ago)
        agent.edit("a.py")
        started.append(agent)
        return agent

    return start
