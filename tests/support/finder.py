"""Asks for a list again and again, as a panel does, with no thread or watcher."""

from taskpanel.agents.lists.choice import resolve
from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.lists.requests import request_for
from taskpanel.clock import Clock
from taskpanel.settings.model import Settings


class Finder:
    def __init__(self, config, cwd, name=None, clock=None, folder=None, **fields):
        self.clock, self.settings = clock or Clock(), Settings(str(config))
        self.machine = Machine(self.settings, self.clock)
        self.request = request_for(self.settings, name, folder, cwd)._replace(**fields)
        self.last = None

    def choose(self):
        agents = self.machine.scan().agents
        lists = self.machine.candidates(self.request, self.last and self.last.ref)
        self.last = resolve(self.request, agents, lists, self.last, self.clock.wall())
        return self.last


def live_agents(config):
    return Machine(Settings(str(config))).scan().agents
