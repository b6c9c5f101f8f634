"""Codex's entry in the registry."""

from taskpanel.agents.provider import Tool

TOOL = Tool("Codex", lambda _: [])
