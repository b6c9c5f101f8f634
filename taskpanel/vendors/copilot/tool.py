"""GitHub Copilot CLI's entry in the registry."""

import os
from pathlib import Path

from taskpanel.agents.transcripts.provider import Tool
from taskpanel.settings.model import Settings
from taskpanel.system.files import full_path


def _homes(_: Settings) -> list[Path]:
    return [full_path(os.environ.get("COPILOT_HOME") or "~/.copilot")]


TOOL = Tool("Copilot CLI", _homes, checked_version="1.0.102")
