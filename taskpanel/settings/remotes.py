"""Checks the `[remotes.NAME]` tables and `--remote`. It is imported only if there is one."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from taskpanel.errors import TaskpanelError
from taskpanel.settings.model import Remote, Settings
from taskpanel.text import suggestion

_TRANSPORTS = ("ssh", "docker", "podman")
_KEYS = (*_TRANSPORTS, "user", "taskpanel")


def remote_from(name: str, table: Mapping[str, Any]) -> Remote:
    where = f"remotes.{name[:60]}"
    if not re.fullmatch(r"[\w.@-]{1,60}", name):
        raise TaskpanelError(f"{where}: a remote's name takes letters, digits and . @ - _")
    for key, value in table.items():
        if key in Settings._fields:
            raise TaskpanelError(f"{where}.{key}: this setting must stand above [{where}]")
        if key not in _KEYS:
            raise TaskpanelError(f"{where}.{key[:60]}: no such setting. {suggestion(key, _KEYS)}")
        _check_word(f"{where}.{key}", value)
    transports = [each for each in _TRANSPORTS if each in table]
    if len(transports) != 1:
        raise TaskpanelError(f"{where}: give exactly one of ssh, docker and podman")
    transport, program = transports[0], table.get("taskpanel", "taskpanel")
    if transport == "ssh" and "user" in table:
        raise TaskpanelError(f'{where}.user: this is for containers. Write ssh = "user@host"')
    if transport != "ssh" and program.startswith("~"):
        raise TaskpanelError(f"{where}.taskpanel: {transport} does not expand ~. Give a whole path")
    return Remote(name, transport, table[transport], table.get("user"), program)


def with_hosts(remotes: Iterable[Remote], hosts: Iterable[str], settings: Settings) -> list[Remote]:
    """Returns `remotes` and one for each host: the settings' remote of that name, or else ssh."""
    found, known = {r.name: r for r in remotes}, {r.name: r for r in settings.remotes}
    for host in hosts:
        _check_word("--remote", host)
        found[host] = known.get(host) or Remote(host, "ssh", host)
    return list(found.values())


def _check_word(where: str, value: object) -> None:
    if not (isinstance(value, str) and value.strip() and value.isprintable()):
        raise TaskpanelError(f"{where}: expected a name in quotes, not {value!r:.60}")
    if value.startswith("-"):
        raise TaskpanelError(
            f"{where}: {value!r:.60} starts with -, so it would pass for an option"
        )
