"""The panel's symbols. Each is one cell wide in both tmux and Rich, which rules out emoji."""

from typing import NamedTuple

from taskpanel.tasks.table import Group


class Glyphs(NamedTuple):
    spinner: str = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
    running: str = "▸"
    """This replaces the spinner where nothing is animated, as in printed output and history."""
    done: str = "✓"
    ready: str = "○"
    blocked: str = "◌"
    cursor: str = "›"
    ellipsis: str = "…"
    filled: str = "━"
    rule: str = "─"
    upright: str = "│"
    branch: str = "└"
    chain: str = "◆"
    waits: str = "←"
    live: str = "●"
    enter: str = "⏎"
    calling: str = "▲"
    """This marks an agent that needs the user."""
    dot: str = "·"
    """This marks an idle agent, and separates the parts of a name."""
    failed: str = "✗"
    minus: str = "−"

    def joined(self, *parts: str | None) -> str:
        return f" {self.dot} ".join(filter(None, parts))

    def of(self, group: Group) -> str:
        return (self.running, self.done, self.ready, self.blocked, self.done, "-")[group]

    def of_status(self, status: str) -> str:
        return {"completed": self.done, "in_progress": self.running}.get(status, self.ready)


UNICODE = Glyphs()
ASCII = Glyphs(
    spinner="|/-\\",
    running="*",
    done="x",
    ready="o",
    blocked=".",
    cursor=">",
    ellipsis="...",
    filled="=",
    rule="-",
    upright="|",
    branch="`",
    chain="#",
    waits="<",
    live="*",
    enter="enter",
    calling="^",
    dot="-",
    failed="X",
    minus="-",
)
