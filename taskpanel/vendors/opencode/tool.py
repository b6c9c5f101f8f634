"""OpenCode's entry in the registry."""

import os
from pathlib import Path

from taskpanel.agents.transcripts.provider import Tool
from taskpanel.settings.model import Settings

KIND = "opencode"


def _homes(_: Settings) -> list[Path]:
    data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return [Path(os.path.abspath(data), "opencode")]


TOOL = Tool("OpenCode", _homes, checked_version="2.2.5")
