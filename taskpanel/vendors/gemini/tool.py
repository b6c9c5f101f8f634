"""Gemini CLI's entry in the registry."""

import os
from pathlib import Path

from taskpanel.agents.provider import Tool
from taskpanel.settings.model import Settings


def _homes(_: Settings) -> list[Path]:
    above = os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~")
    return [Path(os.path.abspath(above), ".gemini")]


_TRACKER_ON = '{"experimental": {"taskTracker": true}} in its settings.json (for Gemini 3)'

TOOL = Tool("Gemini CLI", _homes, _TRACKER_ON)
