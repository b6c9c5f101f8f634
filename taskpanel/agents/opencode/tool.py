"""OpenCode's entry in the registry."""

from taskpanel.agents.provider import Tool

TOOL = Tool("OpenCode", lambda _: [])
