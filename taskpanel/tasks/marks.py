"""Reads the bullet and the box at the start of one line of a checklist."""

import re
from typing import NamedTuple

from taskpanel.tasks.plain import Status

_BULLET = re.compile(
    r"""
    [-*+–—] (?: \s+ | $ | (?=\[.?\]) )
    | - (?=[^\W\d_]) (?![a-z]\s)                                    # -Do it, but not -v flag
    | [•◦‣▪●・·] \s*
    | \(? \d{1,4} [.)．）、] (?: \s+ | $ | (?=[^\W\d]|\[) (?!x\b) )  # 1.Do it, but not 3.x
    | (?: \d{1,4} (?:\.\d{1,4})+ | \(?[a-z] ) [.)] \s+
    """,
    re.VERBOSE,
)
_BOX = re.compile(
    r"""
    (?: [\[［] \s? (?P<inside>[-~/•>xXｘ✓✔]?) \s? [\]］] (?!\()     # [x], but not a link
        (?: \\?\* (?=\s) )?                                         # Kiro's mark for optional
      | (?P<box>[☐☑☒])
      | (?P<symbol>[□◻⬜◼✅✓✔])
    ) \ufe0f? \s*
    """,
    re.VERBOSE,
)
_STATUS_OF: dict[str, Status] = {
    **dict.fromkeys("xXｘ✓✔☑☒✅", "completed"),
    **dict.fromkeys("-~/•>◼", "in_progress"),
}
# Code is matched first, so that its stars stay. So do those of `src/**/*.py` and `**kwargs`.
_BOLD = re.compile(r"(`+)[^`]+\1|(?<![/*])\*\*(?![\s/*,)])(?P<bold>.{1,500}?)(?<![\s/(])\*\*")
_LABEL = re.compile(r"([A-Z]{1,5}-?\d{1,4}[a-z]?|\d{1,3}(?:\.\d{1,3})+|\d{1,3}(?=[.:)]))[.:)]?\s+")


class Marks(NamedTuple):
    text: str
    """The line without its bullet and its box."""
    bullet: str = ""
    status: Status | None = None
    """The status that the line's checkbox or symbol stands for, or None if it has neither."""
    has_box: bool = False
    """Whether the line has a checkbox. A symbol such as ✅ is not one, as it may only decorate."""

    @property
    def is_item(self) -> bool:
        return bool(self.bullet or self.status)

    @property
    def is_numbered(self) -> bool:
        return any(character.isdigit() for character in self.bullet)


def read_marks(line: str, *, is_heading: bool = False) -> Marks:
    """Splits a line, given without its indentation, into its bullet, its checkbox and its text.

    In a heading, a leading number stays in the text, and a final ✅ means completed.
    """
    found = None if is_heading else _BULLET.match(line)
    bullet = found[0] if found else ""
    text = line.removeprefix(bullet)
    if box := _BOX.match(text):
        status = _STATUS_OF.get(box["inside"] or box["box"] or box["symbol"], "pending")
        return Marks(text[box.end() :], bullet, status, not (is_heading or box["symbol"]))
    if is_heading and text.endswith(" ✅"):
        return Marks(text.removesuffix(" ✅"), status="completed")
    return Marks(text, bullet)


def split_label(subject: str) -> tuple[str, str]:
    """Splits a subject into its leading label, such as `T001`, `2.1` or "", and the rest."""
    found = _LABEL.match(subject)
    return (found[1], subject[found.end() :]) if found else ("", subject)


def without_bold(text: str) -> str:
    return _BOLD.sub(lambda found: found["bold"] or found[0], text)
