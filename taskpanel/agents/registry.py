"""The tools that we follow. Each is a row of `TOOLS` and a folder of `taskpanel.vendors`."""

import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from taskpanel.clock import Clock
from taskpanel.ledger.finding import TOOLS_VARIABLE, config_folder
from taskpanel.settings.model import Settings
from taskpanel.system.files import full_path

if TYPE_CHECKING:
    from taskpanel.agents.transcripts.vendor import Vendor

CODEX_PLAN_FLAG = "tools.update_plan.enabled=true"


class CodingTool(NamedTuple):
    """The few facts about a tool that are needed even where it is not installed."""

    title: str
    checked_version: str
    """The tool's newest release that our tests' recordings were made with."""
    homes: Callable[[Settings], list[Path]]
    """Returns the folders where its files would be. Its vendor loads once one exists."""
    plan_switch: str | None = None
    """The setting that makes the tool keep a plan, if it keeps none by default."""
    plan_arguments: tuple[str, ...] = ()
    """The arguments that set that switch, which `beside` adds to the tool's command."""
    writes_ledgers: bool = False
    session_variable: str = ""
    """The variable that holds the session's id in the commands that the agent runs."""
    command_variable: str = ""
    """A variable that is set in every command that the agent runs."""
    escapes_mentions: bool = False
    """Whether it expands an `@path` even in a code span, unless a backslash comes first."""


def _under(variable: str, default: str, *names: str) -> Callable[[Settings], list[Path]]:
    """Finds a tool's homes: `names` in the folder that `variable` gives, or else that folder."""
    return lambda _: [full_path(os.environ.get(variable) or default) / n for n in names or [""]]


def _claude_homes(settings: Settings) -> list[Path]:
    return list(dict.fromkeys(map(config_folder, (settings.config_dir, *settings.config_dirs))))


TOOLS = {
    "claude": CodingTool(
        "Claude Code",
        "2.1.358",
        _claude_homes,
        f"{TOOLS_VARIABLE}=1",
        writes_ledgers=True,
        session_variable="CLAUDE_CODE_SESSION_ID",
        command_variable="CLAUDECODE",
    ),
    "codex": CodingTool(
        "Codex",
        "0.177.4",
        _under("CODEX_HOME", "~/.codex"),
        f"-c {CODEX_PLAN_FLAG}, or enabled = true under [tools.update_plan] in its config.toml",
        ("-c", CODEX_PLAN_FLAG),
    ),
    "gemini": CodingTool(
        "Gemini CLI",
        "0.72.0",
        # It uses the second under macOS's sandbox.
        _under("GEMINI_CLI_HOME", "~", ".gemini", ".cache/.gemini"),
        '{"experimental": {"taskTracker": true}} in its settings.json (for Gemini 3)',
        escapes_mentions=True,
    ),
    "opencode": CodingTool(
        "OpenCode", "2.2.5", _under("XDG_DATA_HOME", "~/.local/share", "opencode")
    ),
    "copilot": CodingTool("Copilot CLI", "1.0.102", _under("COPILOT_HOME", "~/.copilot")),
    "pi": CodingTool("Pi", "1.11.0", _under("PI_CODING_AGENT_DIR", "~/.pi/agent")),
}


def with_plan_arguments(program: str, *arguments: str) -> tuple[str, ...]:
    """Returns a command with the arguments that make its tool keep a plan."""
    tool = TOOLS.get(Path(program).stem.lower())
    # They come first, so that they are no part of a prompt and the user's own flags override them.
    return program, *(tool.plan_arguments if tool else ()), *arguments


def homes(settings: Settings) -> list[tuple[str, Path]]:
    """Returns each tool's kind with each of its homes, whether or not that exists."""
    return [(kind, home) for kind, tool in TOOLS.items() for home in tool.homes(settings)]


def make_vendor(kind: str, home: Path, clock: Clock) -> "Vendor":
    vendor: Vendor = import_module(f"taskpanel.vendors.{kind}.vendor").VENDOR(home, clock)
    return vendor


def installed_vendors(settings: Settings, clock: Clock) -> list["Vendor"]:
    return [make_vendor(kind, home, clock) for kind, home in homes(settings) if os.path.isdir(home)]


def unreadable_notice(kind: str, reason: str) -> str:
    return f"A session of {TOOLS[kind].title} cannot be read: {reason}"


def format_notice(kind: str, version: str | None) -> str:
    """Returns the warning for a tool whose transcripts are in a format that we cannot read."""
    title, checked = TOOLS[kind].title, TOOLS[kind].checked_version
    name = f"{title} {version}" if version else title
    return f"{name} writes records that taskpanel cannot read. The newest checked is {checked}."
