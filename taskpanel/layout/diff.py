"""A unified diff as coloured lines."""

from collections.abc import Iterable

from rich.style import Style

from taskpanel.layout.line import ACCENT, FAINT, GOOD, PLAIN, STRONG

_STYLES = {"+": GOOD, "-": Style(color="red"), "@": ACCENT, "\\": FAINT, "#": FAINT}


def styled_diff(files: Iterable[tuple[str, str]]) -> list[tuple[str, Style]]:
    """Takes the heading and the hunks of each file, and returns each line with its style."""
    lines = []
    for heading, hunks in files:
        lines += [(line, STRONG) for line in heading.split("\n")]
        lines += [(line, _STYLES.get(line[:1], PLAIN)) for line in hunks.split("\n")[:-1]]
    return lines
