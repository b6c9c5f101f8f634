"""Declares every setting, with its default and the values that it accepts."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

from taskpanel.text import parse_duration

_SIDES = ("right", "left", "top", "bottom")
_DAY = 86400
_TRUTHS = dict.fromkeys(("1", "true", "t", "yes", "y", "on"), True)
_TRUTHS |= dict.fromkeys(("0", "false", "f", "no", "n", "off"), False)


class Remote(NamedTuple):
    """Another machine or a container that runs its own taskpanel."""

    name: str
    transport: str
    """This is `ssh`, `docker` or `podman`."""
    target: str
    """This is the host or the container."""
    user: str | None = None
    taskpanel: str = "taskpanel"


class Rule(NamedTuple):
    """The values that a setting accepts, whether from the file, a variable or a flag."""

    type: type
    expected: str
    accepts: Callable[[Any], object] = lambda _: True
    """Tests the value, or each item of a list."""
    unit: str = ""
    """For a length of time, this is the unit of a bare number: "s" or "d"."""
    takes_int: bool = False
    choices: tuple[str, ...] | None = None
    help: str = ""
    """The help text of its flag. A boolean with help gets a flag in `watch` and `beside`."""
    metavar: str | None = None

    def checked(self, given: object) -> Any:
        """Returns a value in its normal form, or raises ValueError with what was expected."""
        with suppress(ValueError, OverflowError):
            value = self._converted(given)
            items = value if isinstance(value, tuple) else [value]
            if type(value) is self.type and all(map(self.accepts, items)):
                return value
        raise ValueError(f"expected {self.expected}, not {given!r:.60}")

    def _converted(self, given: object) -> object:
        if self.type is bool:
            return _TRUTHS.get(str(given).strip().lower())
        if self.type is tuple:
            texts = [given] if isinstance(given, str) else given
            if isinstance(texts, list) and all(isinstance(each, str) for each in texts):
                return tuple(texts)
        if self.unit and isinstance(given, str):
            return parse_duration(given, self.unit)
        if self.choices:
            return next((each for each in self.choices if each == str(given).lower()), None)
        return self.type(given) if type(given) is int and (self.unit or self.takes_int) else given


def _switch(help: str = "") -> Rule:
    return Rule(bool, "true or false", help=help)


def _is_absolute(path: str) -> bool:
    # A relative path would mean another folder in each project.
    return "\0" not in path and os.path.isabs(os.path.expanduser(path))


_PATH = Rule(str, "a path that starts with / or ~", _is_absolute)
_PATHS = Rule(tuple, "a list of paths that start with / or ~", _is_absolute)
_COMMANDS = Rule(tuple, 'a list of commands, such as ["./verify.sh"]', str.strip)
_DAYS = Rule(float, "a number of days above 0, or inf", lambda days: days > 0, unit="d")
_DELAY = Rule(
    float,
    f'a number of seconds from 0 to {_DAY}, or a time such as "10m"',
    lambda seconds: 0 <= seconds <= _DAY,
    unit="s",
)
_EVENT_COMMAND = Rule(
    str,
    "a shell command, as one string",
    lambda command: "\0" not in command,
    help="run this on each alert, with the event as JSON on stdin ('' for none)",
    metavar="COMMAND",
)
_SIZE = Rule(
    str,
    'a number of cells, such as 48, or a share, such as "35%"',
    lambda size: re.fullmatch("[1-9][0-9]{0,3}|[1-9][0-9]?%", size),
    takes_int=True,
    help="the panel's cells or share, such as 48 or 35%%",
    metavar="SIZE",
)
_SIDE = Rule(
    str, f"one of {', '.join(_SIDES)}", choices=_SIDES, help="where the panel goes (default: right)"
)


class Settings(NamedTuple):
    """Each field's `Rule` gives it a key in the file, a variable and, with `help`, a flag."""

    config_dir: Annotated[str | None, _PATH] = None
    config_dirs: Annotated[tuple[str, ...], _PATHS] = ()
    """These are more of Claude Code's folders, for people with several accounts."""
    no_reset: Annotated[bool, _switch("never clear a finished list")] = False
    read_only: Annotated[bool, _switch("never write under the agent's folders")] = False
    no_history: Annotated[bool, _switch("record nothing, and so never clear a list")] = False
    bell: Annotated[bool, _switch("ring the terminal when the list completes")] = False
    ascii: Annotated[bool, _switch("draw with ASCII only")] = False
    mouse: Annotated[
        bool, _switch("take clicks and the wheel (the default), or leave them to the terminal")
    ] = True
    notify: Annotated[
        bool, _switch("tell you when an agent waits, goes idle or completes its list")
    ] = False
    on_event: Annotated[str | None, _EVENT_COMMAND] = None
    reset_delay: Annotated[float, _DELAY] = 5.0
    history_days: Annotated[float, _DAYS] = 90.0
    import_history: Annotated[bool, _switch()] = True
    pane_size: Annotated[str | None, _SIZE] = None
    pane_side: Annotated[str, _SIDE] = "right"
    keys: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """This pairs the name of each action that the user has rebound with its keys."""
    checks: Annotated[tuple[str, ...], _COMMANDS] = ()
    """The first words of the user's own commands that count as checks."""
    remotes: tuple[Remote, ...] = ()

    @property
    def resets(self) -> bool:
        return not (self.no_reset or self.read_only or self.no_history)


RULES: dict[str, Rule] = {
    name: hint.__metadata__[0]
    for name, hint in Settings.__annotations__.items()
    if hasattr(hint, "__metadata__")
}
