"""Opens the TodoWrite list of a Claude Code transcript that lies in no agent's home."""

from taskpanel.agents.registry import make_provider
from taskpanel.clock import Clock
from taskpanel.tasks.source import ListRef


def todos_in(path):
    return make_provider("claude", path.parent, Clock()).open(ListRef(path.stem, path, "claude"))
