"""Gemini CLI's entry in the registry."""

from taskpanel.agents.provider import Tool

TOOL = Tool("Gemini CLI", lambda _: [])
