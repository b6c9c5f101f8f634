"""The table of commands.

The module of the command NAME has two functions: `NAME_arguments(parser)` defines its
arguments, and `NAME(options)` runs it.
"""

from typing import NamedTuple


class Command(NamedTuple):
    module: str
    summary: str | None
    """A command with no summary is hidden from the help and from completion."""
    yields_to_list: bool = False
    """Whether an existing list of this name is opened in place of running the command.

    It is set for each command added since the first release, so that old command lines still work.
    """


_WATCHING = {
    "watch": Command("watch", "show a list live (the default)"),
    "beside": Command("beside", "run an agent with the panel beside it, in tmux"),
    "agents": Command("agents", "print every running agent and its state", True),
    "next": Command("next", "go to the tmux pane of the agent that needs you most", True),
    "demo": Command("watch", "watch a simulated team"),
}
_REVIEWING = {
    "report": Command("report", "print what got done, as Markdown", True),
    "diff": Command("diff", "print the changes that an agent made to files", True),
    "history": Command("history", "print past runs"),
    "restore": Command("history", "put a past run's missing tasks back"),
}
_LISTS = {
    "show": Command("show", "print a list once"),
    "lists": Command("lists", "print every list that has tasks"),
    "task": Command("tasks", "add, change, claim or import tasks"),
}
_SCRIPTING = {
    "status": Command("status", "print one line, for a status bar"),
    "wait": Command("wait", "wait until a list is complete, or for its agent"),
    "events": Command("events", "print a line of JSON for each change", True),
}
_SETTING_UP = {
    "doctor": Command("doctor", "check the set-up and say what to do about each fault"),
    "completion": Command("completion", "print a shell's completion script"),
    "mcp": Command("mcp", "serve a list to any agent, over MCP", True),
    "hook": Command("hook", "tell Claude Code of your edits, as one of its hooks", True),
}
_HIDDEN = {"__complete": Command("completion", None), "__launch": Command("beside", None)}

GROUPS = {
    "watch your agents": _WATCHING,
    "see what got done": _REVIEWING,
    "read and edit lists": _LISTS,
    "for scripts and status bars": _SCRIPTING,
    "set up": _SETTING_UP,
}
"""The commands under each heading of `--help`."""
COMMANDS = {name: each for group in (*GROUPS.values(), _HIDDEN) for name, each in group.items()}
