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
_STATUS_OF: dict[str, Status] = {
    **dict.fromkeys([*"xｘ✓✔☑☒✅√", "done", "complete", "completed"], "completed"),
    **dict.fromkeys([*"-~/•>◼", "in_progress", "in progress", "in-progress", "wip"], "in_progress"),
    **dict.fromkeys(["pending", "todo", "blocked", "not started"], "pending"),
}
_WORDS = "|".join(mark for mark in _STATUS_OF if len(mark) > 1)
_LABELS = r"[A-Z]{1,5}-?\d{1,4}[a-z]?|\d{1,3}(?:\.\d{1,3})+|\d{1,3}(?=[.:)])"
_BOX = re.compile(
    rf"""
    (?P<wrap>`|\*\*)? \\?
    (?: [\[［] \s? (?P<inside>
            [^\]\dP\s\\]? | (?i:{_WORDS.replace(" ", "[ ]")})   # spec-kit's [P] is a tag
            | [\w ]{{1,20}} (?= \] [ ] (?:{_LABELS}) \W )       # any mark before a task's label
        ) \ufe0f? \s? \\? [\]］] (?![(:])                       # [x], but not a link
        (?: \\?\* (?=\s) )?                                     # Kiro's mark for optional
      | (?P<box>[☐☑☒])
      | (?P<symbol>[□◻⬜◼✅✓✔])
    ) \ufe0f? (?P<unwrap>(?P=wrap))? \s*
    """,
    re.VERBOSE,
)
# A box may also follow a label, end an item, or start a cell of a table.
_LATE_BOX = re.compile(r"^(?:\S*|\w+ \S*)[\d:][.)*]* \[([ xX])\](?= )| \[([ xX])\]$")
_CELL_BOX = re.compile(r"\| *(?:- )?`?(\[[ xX]\]|[☐☑☒])`?(?=[ |])")
_STATUS_FIELD = re.compile(rf"\W*status\W*[:：]\W*({_WORDS})\b", re.IGNORECASE)
# Code is matched first, so that its stars stay. So do those of `src/**/*.py` and `**kwargs`.
_BOLD = re.compile(r"(`+)[^`]+\1|(?<![/*])\*\*(?![\s/*,)])(?P<bold>.{1,500}?)(?<![\s/(])\*\*")
_LABEL = re.compile(rf"({_LABELS})[.:)]?\s+")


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

    A box with a mark that we do not know is open. In a heading, a leading number stays in the
    text, and a final ✅ means completed.
    """
    found = None if is_heading else _BULLET.match(line)
    bullet = found[0] if found else ""
    text = line.removeprefix(bullet)
    if box := _BOX.match(text):
        # Bold marks that close after the text still need their opening.
        opening = box["wrap"] if box["wrap"] and not box["unwrap"] else ""
        status = _status_of(box["inside"] or box["box"] or box["symbol"] or "")
        return Marks(opening + text[box.end() :], bullet, status, not box["symbol"])
    if (bullet or is_heading) and (late := _LATE_BOX.search(text)):
        start, end = late.span(late.lastindex or 0)
        return Marks(text[: start - 2] + text[end + 1 :], bullet, _status_of(text[start]), True)
    if text.startswith("|") and (cells := _CELL_BOX.findall(text)):
        is_done = all(_status_of(each.strip("[]")) == "completed" for each in cells)
        words = filter(None, map(str.strip, _CELL_BOX.sub("|", text).split("|")))
        return Marks(" · ".join(words), "|", "completed" if is_done else "pending", True)
    if is_heading and text.endswith(" ✅"):
        return Marks(text.removesuffix(" ✅"), status="completed")
    return Marks(text, bullet)


def _status_of(mark: str) -> Status:
    return _STATUS_OF.get(mark.lower(), "pending")


def stated_status(text: str) -> Status | None:
    """Returns the status in a field such as `**Status:** complete`, or None for other text."""
    found = _STATUS_FIELD.match(text)
    return _status_of(found[1]) if found else None


def split_label(subject: str) -> tuple[str, str]:
    """Splits a subject into its leading label, such as `T001`, `2.1` or "", and the rest."""
    found = _LABEL.match(subject)
    return (found[1], subject[found.end() :]) if found else ("", subject)


def without_bold(text: str) -> str:
    return _BOLD.sub(lambda found: found["bold"] or found[0], text)
