"""Styles from the terminal's own palette, so that they suit a light or a dark background."""

from collections import Counter
from collections.abc import Mapping

from rich.style import Style

PLAIN = Style()
STRONG = Style(bold=True)
FAINT = Style(dim=True)
GOOD = Style(color="green")
WARNING = Style(color="yellow")
LOUD = Style(color="yellow", bold=True)
"""This is only for an agent that needs the user."""
FAILED = Style(color="red", bold=True)
"""Only for a check that failed."""
BANNER = LOUD + Style(reverse=True)
"""Only for the line that says that the user's keys go to an agent."""
ACCENT = Style(color="cyan")
SPINNING = Style(color="cyan", bold=True)
"""The canvas animates each segment whose style is this very object."""
SIGN_STYLES = {"+": GOOD, "-": Style(color="red"), "@": ACCENT, "\\": FAINT}
"""The style of a diff's line, by its first character."""

_MEMBER_COLORS = ("blue", "magenta", "green", "yellow", "cyan", "red")
_MEMBER_STYLES = {
    name: Style(color=name) for name in (*_MEMBER_COLORS, *(f"bright_{c}" for c in _MEMBER_COLORS))
}
_ROSTER_WORDS = {"purple": "magenta", "pink": "bright_magenta", "orange": "bright_red"}
_MOST_REMEMBERED = 1000


class OwnerColors:
    """Gives each owner a lasting colour: the team's choice, or else the least used one."""

    def __init__(self, roster: Mapping[str, str] | None = None) -> None:
        named = {name: _ROSTER_WORDS.get(word, word) for name, word in (roster or {}).items()}
        self._roster = {name: color for name, color in named.items() if color in _MEMBER_STYLES}
        self._given = dict(self._roster)

    def __call__(self, owner: str) -> Style:
        if owner not in self._given:
            if len(self._given) > _MOST_REMEMBERED:
                self._given = dict(self._roster)
            uses = Counter(self._given.values())
            self._given[owner] = min(_MEMBER_STYLES, key=uses.__getitem__)
        return _MEMBER_STYLES[self._given[owner]]
