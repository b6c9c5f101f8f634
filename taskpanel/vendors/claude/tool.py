"""Claude Code's entry in the registry."""

from pathlib import Path

from taskpanel.agents.transcripts.provider import Launch, Tool
from taskpanel.ledger.finding import TOOLS_VARIABLE, config_folder
from taskpanel.settings.model import Settings


def _homes(settings: Settings) -> list[Path]:
    return list(dict.fromkeys(map(config_folder, (settings.config_dir, *settings.config_dirs))))


def _with_task_tools(launch: Launch) -> Launch:
    # For any command, since a wrapper or an alias can hide which agent it starts.
    return launch._replace(environment={**launch.environment, TOOLS_VARIABLE: "1"})


TOOL = Tool(
    "Claude Code",
    _homes,
    f"{TOOLS_VARIABLE}=1",
    _with_task_tools,
    writes_ledgers=True,
    session_variable="CLAUDE_CODE_SESSION_ID",
    command_variable="CLAUDECODE",
    checked_version="2.1.358",
    provider="taskpanel.vendors.claude.provider",
)
