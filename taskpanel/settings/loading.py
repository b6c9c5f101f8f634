"""Builds the settings from their three sources."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from taskpanel.settings.model import Settings


def settings_path() -> Path:
    base = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(base, "taskpanel", "config.toml")


def load_settings(flags: Mapping[str, Any] | None = None) -> Settings:
    """Of `flags`, only those count that are named as a setting and are not None."""
    given = {k: v for k, v in (flags or {}).items() if k in Settings._fields and v is not None}
    return Settings(**given)
