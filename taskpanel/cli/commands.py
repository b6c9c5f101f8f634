"""Every command. Its module has a function `NAME(options)` and one `NAME_arguments(parser)`."""

from typing import NamedTuple


class Command(NamedTuple):
    module: str
    summary: str | None
    """None hides it."""
    yields_to_list: bool = False
    """Whether a list may bear this name from before there was such a command."""


COMMANDS = {
    "watch": Command("watch", "show a list live (the default)"),
    "beside": Command("beside", "run an agent with the panel beside it, in tmux"),
    "demo": Command("watch", "watch a simulated team"),
    "agents": Command("agents", "print every running agent and its state", True),
    "events": Command("events", "print a line of JSON for each change", True),
    "show": Command("show", "print a list once"),
    "status": Command("status", "print one line, for a status bar"),
    "wait": Command("wait", "wait until a list is complete, or for its agent"),
    "lists": Command("lists", "print every list that has tasks"),
    "history": Command("history", "print past runs"),
    "report": Command("report", "print what got done, as Markdown", True),
    "restore": Command("history", "put a past run's missing tasks back"),
    "task": Command("tasks", "the agent's task tools"),
    "mcp": Command("mcp", "serve a list to any agent, over MCP", True),
    "hook": Command("hook", "tell Claude Code of your edits, as one of its hooks", True),
    "doctor": Command("doctor", "check the set-up and say what to do about each fault"),
    "completion": Command("completion", "print a shell's completion script"),
    "__complete": Command("completion", None),
    "__launch": Command("beside", None),
}
