"""Pi's entry in the registry."""

import os
from pathlib import Path

from taskpanel.agents.provider import Tool
from taskpanel.settings.model import Settings


def _homes(_: Settings) -> list[Path]:
    home = os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"
    return [Path(os.path.abspath(os.path.expanduser(home)))]


TOOL = Tool("Pi", _homes, checked_version="1.10.0")
