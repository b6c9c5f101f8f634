"""Asks for a list again and again, as a panel does, with no thread or watcher."""

from taskpanel.agents.lists.census import Census
from taskpanel.agents.lists.requests import request_for
from taskpanel.agents.lists.resolve import resolve
from taskpanel.clock import Clock
from taskpanel.settings.model import Settings


class Finder:
    def __init__(self, config, cwd, name=None, clock=None, folder=None, **fields):
        self.clock, self.settings = clock or Clock(), Settings(str(config))
        self.census = Census(self.settings, self.clock)
        self.request = request_for(self.settings, name, folder, cwd)._replace(**fields)
        self.last = None

    def choose(self):
        agents = self.census.survey().agents
        lists = self.census.candidates(self.request, self.last and self.last.ref)
        self.last = resolve(self.request, agents, lists, self.last, self.clock.wall())
        return self.last


def live_agents(config):
    return Census(Settings(str(config))).survey().agents
