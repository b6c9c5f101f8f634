"""Views made by hand, and alerts that are fed them on a fake clock."""

import re
from pathlib import Path

from taskpanel.agents.lists.choice import Choice, FoundBy
from taskpanel.agents.model import Agent, AgentProgress, KnownList
from taskpanel.alerts.alerts import Alerts
from taskpanel.settings.model import Settings
from taskpanel.store.view import ListSnapshot, View
from taskpanel.tasks.reading import task_from
from taskpanel.tasks.source import Changes, ListRef, TaskReading
from taskpanel.tasks.table import TableBuilder
from tests.support.ledgers import record
from tests.support.waiting import FakeClock


def agent(state, name="shop", **fields):
    known = KnownList(ListRef(name, Path("/lists", name)))
    return Agent(name, "claude", Path(name), Path(name), known, name=name, state=state, **fields)


def tasks(*statuses, **fields):
    seen = [TaskReading(task_from(record(n, each)), 0.0, 0.0) for n, each in enumerate(statuses, 1)]
    table = TableBuilder().apply(Changes(seen), now=0.0, wall=0.0, witnessed=False)
    return ListSnapshot(table, loaded=True, **fields)


def view(*agents, **lists):
    """Of the list called shop."""
    shown = agent("idle").list
    own = tuple(each for each in agents if each.list == shown)
    return View(
        Choice(shown, FoundBy.NAMED, own),
        lists.get("shop", tasks()),
        agents=tuple(map(AgentProgress, agents)),
        lists={agent("idle", name).list.ref: each for name, each in lists.items()},
    )


class Panel:
    def __init__(self, **settings):
        self.clock, self.written, self.all_agents = FakeClock(), [], False
        self.alerts = Alerts(Settings(**settings), self.clock, self.written.append)

    def show(self, *agents, lasting=2.0, **lists):
        """Takes the view, and again at each deadline for as long as it lasts."""
        shown, end = view(*agents, **lists), self.clock.now() + lasting
        self.alerts.take(shown, all_agents=self.all_agents)
        while self.alerts.deadline <= end:
            assert self.alerts.deadline > self.clock.now()
            self.clock.elapsed = self.alerts.deadline
            self.alerts.take(shown, all_agents=self.all_agents)
        self.clock.elapsed = end

    @property
    def said(self):
        return re.findall("\x1b]9;taskpanel: (.*?)\x1b", "".join(self.written))

    @property
    def rings(self):
        return "".join(self.written).count("\a")
