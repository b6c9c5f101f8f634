"""The values that each setting accepts, whether from the file, a variable or a flag."""

import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from taskpanel.settings.model import Settings
from taskpanel.text import parse_duration

SIDES = ("right", "left", "top", "bottom")
_DAY = 86400


class Rule(NamedTuple):
    type: type
    expected: str
    holds: Callable[[Any], object] = lambda _: True
    unit: str = ""
    """For a length of time, this is the unit of a bare number: "s" or "d"."""


def _is_whole_path(path: str) -> bool:
    # A relative path would mean another folder in each project.
    return "\0" not in path and os.path.isabs(os.path.expanduser(path))


RULES = {
    name: Rule(bool, "true or false")
    for name, default in Settings._field_defaults.items()
    if isinstance(default, bool)
} | {
    "config_dir": Rule(str, "a path that starts with / or ~", _is_whole_path),
    "config_dirs": Rule(
        tuple, "a list of paths that start with / or ~", lambda v: all(map(_is_whole_path, v))
    ),
    "checks": Rule(
        tuple, 'a list of commands, such as ["./verify.sh"]', lambda v: all(map(str.strip, v))
    ),
    "on_event": Rule(str, "a shell command, as one string", lambda v: "\0" not in v),
    "reset_delay": Rule(
        float,
        f'a number of seconds from 0 to {_DAY}, or a time such as "10m"',
        lambda v: 0 <= v <= _DAY,
        unit="s",
    ),
    "history_days": Rule(float, "a number of days above 0, or inf", lambda v: v > 0, unit="d"),
    "pane_size": Rule(
        str,
        'a number of cells, such as 48, or a share, such as "35%"',
        re.compile("[1-9][0-9]{0,3}|[1-9][0-9]?%").fullmatch,
    ),
    "pane_side": Rule(str, f"one of {', '.join(SIDES)}", SIDES.__contains__),
}

_TRUTHS = dict.fromkeys(("1", "true", "yes", "on"), True)
_TRUTHS |= dict.fromkeys(("0", "false", "no", "off"), False)


def checked(name: str, value: Any) -> Any:
    """Return a setting's value in its normal form, or raise ValueError if it is not allowed."""
    if RULES[name].unit and isinstance(value, str):
        value = parse_duration(value, RULES[name].unit)
    value = value.lower() if name == "pane_side" else value
    if not RULES[name].holds(value):
        raise ValueError(value)
    return value


def from_text(name: str, text: str) -> Any:
    """Parse the text of a variable or a flag, or raise ValueError with what was expected."""
    rule = RULES[name]
    try:
        if rule.type is bool:
            return _TRUTHS[text.strip().lower()]
        if rule.type is tuple:
            return checked(name, tuple(filter(None, text.split(os.pathsep))))
        return checked(name, text if rule.unit else rule.type(text))
    except (KeyError, ValueError):
        raise ValueError(f"expected {rule.expected}, not {text[:60]!r}") from None
