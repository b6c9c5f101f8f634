"""The tools that we follow. Each is a folder of `taskpanel.vendors`."""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from taskpanel.agents.transcripts.provider import Provider, Tool
from taskpanel.clock import Clock
from taskpanel.settings.model import Settings

if TYPE_CHECKING:
    from taskpanel.agents.transcripts.vendor import Vendor

KINDS = (
    "claude",
    "codex",
    "gemini",
    "opencode",
    "copilot",
    "pi",
)


@cache
def tool(kind: str) -> Tool:
    found: Tool = import_module(f"taskpanel.vendors.{kind}.tool").TOOL
    return found


def homes(settings: Settings) -> list[tuple[str, Path]]:
    """Returns each tool's kind with each of its homes, whether or not that exists."""
    return [(kind, home) for kind in KINDS for home in tool(kind).homes(settings)]


def make_provider(kind: str, home: Path, clock: Clock) -> Provider:
    """Makes the shared provider for a vendor, or the vendor's own if it has one."""
    vendor = make_vendor(kind, home, clock)
    own = tool(kind).provider
    provider: Provider = import_module(own or "taskpanel.agents.running.catalog").PROVIDER(vendor)
    return provider


def make_vendor(kind: str, home: Path, clock: Clock) -> "Vendor":
    vendor: Vendor = import_module(f"taskpanel.vendors.{kind}.vendor").VENDOR(home, clock)
    return vendor


def installed_providers(settings: Settings, clock: Clock) -> list[Provider]:
    return [make_provider(kind, home, clock) for kind, home in homes(settings) if home.is_dir()]


def unreadable_notice(kind: str, reason: str) -> str:
    return f"A session of {tool(kind).title} cannot be read: {reason}"


def format_notice(kind: str, version: str | None) -> str:
    """Returns the warning for a tool whose transcripts are in a format that we cannot read."""
    title, checked = tool(kind).title, tool(kind).checked_version
    name = f"{title} {version}" if version else title
    return f"{name} writes records that taskpanel cannot read. The newest checked is {checked}."
