"""Codex's entry in the registry."""

import os
from pathlib import Path

from taskpanel.agents.transcripts.provider import Launch, Tool
from taskpanel.settings.model import Settings
from taskpanel.system.files import full_path

KIND = "codex"
PLAN_FLAG = "tools.update_plan.enabled=true"


def _homes(_: Settings) -> list[Path]:
    return [full_path(os.environ.get("CODEX_HOME") or "~/.codex")]


def _with_plan(launch: Launch) -> Launch:
    if not launch.command or Path(launch.command[0]).stem.lower() != KIND:
        return launch
    # First, so that it is no part of a prompt and the user's own flags override it.
    return launch._replace(command=(launch.command[0], "-c", PLAN_FLAG, *launch.command[1:]))


_SWITCH = f"-c {PLAN_FLAG}, or enabled = true under [tools.update_plan] in its config.toml"

TOOL = Tool("Codex", _homes, _SWITCH, _with_plan, checked_version="0.177.4")
