"""The tools that we follow. Each is a folder of `taskpanel.vendors`."""

from functools import cache
from importlib import import_module
from pathlib import Path

from taskpanel.agents.provider import Provider, Tool
from taskpanel.clock import Clock
from taskpanel.settings.model import Settings

KINDS = (
    "claude",
    "codex",
    "gemini",
    "opencode",
)


@cache
def tool(kind: str) -> Tool:
    found: Tool = import_module(f"taskpanel.vendors.{kind}.tool").TOOL
    return found


def homes(settings: Settings) -> list[tuple[str, Path]]:
    """Each tool's kind with each of its homes, whether or not that exists."""
    return [(kind, home) for kind in KINDS for home in tool(kind).homes(settings)]


def make_provider(kind: str, home: Path, clock: Clock) -> Provider:
    provider: Provider = import_module(f"taskpanel.vendors.{kind}.provider").PROVIDER(home, clock)
    return provider


def installed_providers(settings: Settings, clock: Clock) -> list[Provider]:
    return [make_provider(kind, home, clock) for kind, home in homes(settings) if home.is_dir()]
