"""Pi's entry in the registry."""

import os
from pathlib import Path

from taskpanel.agents.transcripts.provider import Tool
from taskpanel.settings.model import Settings
from taskpanel.system.files import full_path


def _homes(_: Settings) -> list[Path]:
    return [full_path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")]


TOOL = Tool("Pi", _homes, checked_version="1.11.0")
