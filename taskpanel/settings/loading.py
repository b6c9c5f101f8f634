"""Builds the settings from their three sources: config.toml, variables and flags."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from taskpanel.errors import TaskpanelError, cause
from taskpanel.settings.model import RULES, Remote, Rule, Settings
from taskpanel.system.files import xdg_folder
from taskpanel.text import short_path, suggestion

MAX_BYTES = 64 * 1024
_PREFIX = "TASKPANEL_"
# Claude Code's own variable outranks the file. It is used whenever `config_dir` is None.
_CONFIG_DIR_VARIABLE = "CLAUDE_CONFIG_DIR"
_KEYS_RULE = Rule(tuple, 'a key in quotes, or a list, such as ["j", "down"]')
_TRANSPORTS = ("ssh", "docker", "podman")
_REMOTE_KEYS = (*_TRANSPORTS, "user", "taskpanel")


def settings_path() -> Path:
    return xdg_folder("XDG_CONFIG_HOME", "~/.config") / "config.toml"


def load_settings(flags: Mapping[str, Any] | None = None) -> Settings:
    """Merges the file, the environment and `flags`. Flags that are None or unknown are ignored."""
    given = {k: v for k, v in (flags or {}).items() if k in Settings._fields and v is not None}
    return Settings(**_in_file() | _in_environment() | given)


def check_keys(settings: Settings) -> None:
    """Raises for a mistake in `[keys]`. Only the commands that open a panel need to call this."""
    from taskpanel.settings.keys import bound_actions

    try:
        bound_actions(settings.keys)
    except TaskpanelError as error:
        raise TaskpanelError(f"{short_path(settings_path())}: {error}") from None


def _in_file() -> dict[str, Any]:
    if not os.path.lexists(path := settings_path()):
        return {}
    try:
        if not path.is_file():
            raise TaskpanelError("not a regular file")
        with path.open("rb") as file:
            return parse_settings(file.read(MAX_BYTES + 1))
    except (OSError, TaskpanelError) as error:
        reason = cause(error) if isinstance(error, OSError) else error
        raise TaskpanelError(f"{short_path(path)}: {reason}") from None


def _in_environment() -> dict[str, Any]:
    values: dict[str, Any] = {"config_dir": None} if os.environ.get(_CONFIG_DIR_VARIABLE) else {}
    for name, rule in RULES.items():
        if text := os.environ.get(variable := _PREFIX + name.upper()):
            given = list(filter(None, text.split(os.pathsep))) if rule.type is tuple else text
            values[name] = _checked(variable, rule, given)
    return values


def _checked(where: str, rule: Rule, given: object) -> Any:
    try:
        return rule.checked(given)
    except ValueError as error:
        raise TaskpanelError(f"{where}: {error}") from None


def parse_settings(contents: bytes) -> dict[str, Any]:
    """Checks the TOML and returns its values by their names in `Settings`.

    The actions and key names under `[keys]` are checked later, by `check_keys`.
    """
    values: dict[str, Any] = {}
    for name, given in _normalised(_table(contents)).items():
        if name == "keys":
            values[name] = _keys(given)
        elif name == "remotes":
            values[name] = _remotes(given)
        elif name in RULES:
            values[name] = _checked(name, RULES[name], given)
        else:
            advice = suggestion(name, Settings._fields)
            raise TaskpanelError(f"{name[:60]}: no such setting. {advice}")
    return values


def _keys(table: object) -> tuple[tuple[str, tuple[str, ...]], ...]:
    if not isinstance(table, dict):
        raise TaskpanelError("keys: expected a table that starts with [keys]")
    keys = _normalised(table, "keys.")
    if misplaced := [name for name in keys if name in RULES]:
        raise TaskpanelError(f"keys.{misplaced[0]}: this setting must stand above [keys]")
    return tuple((name, _checked(f"keys.{name[:60]}", _KEYS_RULE, keys[name])) for name in keys)


def _table(contents: bytes) -> dict[str, Any]:
    # This import would add 5 ms to every command, and most users have no settings file.
    import tomllib

    if len(contents) > MAX_BYTES:
        raise TaskpanelError(f"larger than {MAX_BYTES >> 10} KiB")
    try:
        text = contents.decode("utf-8-sig")
        return tomllib.loads(text)
    except UnicodeError:
        raise TaskpanelError("not UTF-8: save it in that encoding") from None
    except RecursionError:
        raise TaskpanelError("nested too deeply") from None
    except ValueError as error:
        # Quote the line, since tomllib's message does not name the key.
        number = str(error).rpartition("(at line ")[2].partition(",")[0]
        lines = text.rstrip().split("\n")
        line = lines[min(int(number), len(lines)) - 1 if number.isdigit() else -1]
        raise TaskpanelError(f"not TOML: {error}: {line.strip()[:80]!r}") from None


def _normalised(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Returns the table with its names in lower case, and with underscores for dashes."""
    found: dict[str, Any] = {}
    for written, value in table.items():
        name = written.lower().strip("-").replace("-", "_")
        if name in found:
            raise TaskpanelError(f"{prefix}{written[:60]}: given twice, in two spellings")
        found[name] = value
    return found


def _remotes(tables: object) -> tuple[Remote, ...]:
    if not (isinstance(tables, dict) and all(isinstance(each, dict) for each in tables.values())):
        raise TaskpanelError("remotes: expected a table for each, that starts with [remotes.NAME]")
    return tuple(
        _remote(name, _normalised(each, f"remotes.{name[:60]}.")) for name, each in tables.items()
    )


def _remote(name: str, table: Mapping[str, Any]) -> Remote:
    where = f"remotes.{name[:60]}"
    if not re.fullmatch(r"[\w.@-]{1,60}", name):
        raise TaskpanelError(f"{where}: a remote's name takes letters, digits and . @ - _")
    for key, value in table.items():
        if key in Settings._fields:
            raise TaskpanelError(f"{where}.{key}: this setting must stand above [{where}]")
        if key not in _REMOTE_KEYS:
            advice = suggestion(key, _REMOTE_KEYS)
            raise TaskpanelError(f"{where}.{key[:60]}: no such setting. {advice}")
        check_word(f"{where}.{key}", value)
    transports = [each for each in _TRANSPORTS if each in table]
    if len(transports) != 1:
        raise TaskpanelError(f"{where}: give exactly one of ssh, docker and podman")
    transport, program = transports[0], table.get("taskpanel", "taskpanel")
    if transport == "ssh" and "user" in table:
        raise TaskpanelError(f'{where}.user: this is for containers. Write ssh = "user@host"')
    if transport != "ssh" and program.startswith("~"):
        raise TaskpanelError(f"{where}.taskpanel: {transport} does not expand ~. Give a whole path")
    return Remote(name, transport, table[transport], table.get("user"), program)


def check_word(where: str, value: object) -> None:
    if not (isinstance(value, str) and value.strip() and value.isprintable()):
        raise TaskpanelError(f"{where}: expected a name in quotes, not {value!r:.60}")
    if value.startswith("-"):
        raise TaskpanelError(
            f"{where}: {value!r:.60} starts with -, so it would pass for an option"
        )
