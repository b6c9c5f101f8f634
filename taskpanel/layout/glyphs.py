"""Our own marks. Each is one cell wide in tmux and in Rich alike, which rules out emoji."""

from typing import NamedTuple

from taskpanel.tasks.table import Group


class Glyphs(NamedTuple):
    spinner: str
    running: str
    """For where nothing can turn: print, and history."""
    done: str
    ready: str
    blocked: str
    cursor: str
    ellipsis: str
    filled: str
    rule: str
    upright: str
    branch: str
    chain: str
    waits: str
    live: str
    enter: str
    calling: str
    """For an agent that needs the user."""
    dot: str
    """For an agent at rest, and between the parts of a name."""
    failed: str
    minus: str

    def joined(self, *parts: str | None) -> str:
        return f" {self.dot} ".join(filter(None, parts))

    def of(self, group: Group) -> str:
        return (self.running, self.done, self.ready, self.blocked, self.done, "-")[group]

    def of_status(self, status: str) -> str:
        return {"completed": self.done, "in_progress": self.running}.get(status, self.ready)


UNICODE = Glyphs(*"⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ ▸ ✓ ○ ◌ › … ━ ─ │ └ ◆ ← ● ⏎ ▲ · ✗ −".split())  # noqa: SIM905
ASCII = Glyphs(*"|/-\\ * x o . > ... = - | ` # < * enter ^ - X -".split())  # noqa: SIM905
