"""Opens the TodoWrite list of a Claude Code transcript that lies in no agent's home."""

from taskpanel.clock import Clock
from taskpanel.tasks.source import ListRef
from tests.support.homes import Home


def todos_in(path):
    return Home("claude", path.parent, Clock()).open(ListRef(path.stem, path, "claude"))
