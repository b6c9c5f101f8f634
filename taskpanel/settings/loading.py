"""Builds the settings from their three sources."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from taskpanel.errors import TaskpanelError
from taskpanel.settings.model import Settings

_PREFIX = "TASKPANEL_"
# The agent's own variable for what `config_dir` names. It is read where that is None.
_CONFIG_DIR_VARIABLE = "CLAUDE_CONFIG_DIR"


def settings_path() -> Path:
    base = os.environ.get("XDG_CONFIG_HOME", "")
    base = base if os.path.isabs(base) else os.path.expanduser("~/.config")
    return Path(base, "taskpanel", "config.toml")


def load_settings(flags: Mapping[str, Any] | None = None) -> Settings:
    """Of `flags`, only those count that are named as a setting and are not None."""
    given = {k: v for k, v in (flags or {}).items() if k in Settings._fields and v is not None}
    return Settings(**_in_file() | _in_environment() | given)


def _in_file() -> dict[str, Any]:
    if not os.path.lexists(path := settings_path()):
        return {}
    from taskpanel.settings.file import read_settings

    return read_settings(path)


def _in_environment() -> dict[str, Any]:
    values: dict[str, Any] = {"config_dir": None} if os.environ.get(_CONFIG_DIR_VARIABLE) else {}
    for name in Settings._fields:
        if name != "keys" and (text := os.environ.get(variable := _PREFIX + name.upper())):
            from taskpanel.settings.rules import from_text

            try:
                values[name] = from_text(name, text)
            except ValueError as error:
                raise TaskpanelError(f"{variable}: {error}") from None
    return values


def state_path(name: str) -> Path:
    """Of history, or of a folder of notes beside it."""
    from platformdirs import user_state_path

    return user_state_path("taskpanel", appauthor=False) / name
