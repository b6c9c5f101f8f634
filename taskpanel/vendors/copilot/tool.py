"""GitHub Copilot CLI's entry in the registry."""

import os
from pathlib import Path

from taskpanel.agents.provider import Tool
from taskpanel.settings.model import Settings


def _homes(_: Settings) -> list[Path]:
    home = os.environ.get("COPILOT_HOME") or "~/.copilot"
    return [Path(os.path.abspath(os.path.expanduser(home)))]


TOOL = Tool("Copilot CLI", _homes, checked_version="1.0.102")
