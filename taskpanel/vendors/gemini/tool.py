"""Gemini CLI's entry in the registry."""

import os
from pathlib import Path

from taskpanel.agents.transcripts.provider import Tool
from taskpanel.settings.model import Settings

KIND = "gemini"

_TRACKER_ON = '{"experimental": {"taskTracker": true}} in its settings.json (for Gemini 3)'


def _homes(_: Settings) -> list[Path]:
    """Returns Gemini's two possible home folders. It uses the second under macOS's sandbox."""
    above = os.path.abspath(os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~"))
    return [Path(above, ".gemini"), Path(above, ".cache", ".gemini")]


TOOL = Tool("Gemini CLI", _homes, _TRACKER_ON, checked_version="0.72.0")
