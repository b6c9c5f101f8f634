"""From a checklist, as people type and save one, to the tasks that it means."""

import json
import re
from itertools import groupby
from textwrap import dedent
from typing import NamedTuple

from taskpanel.errors import Refused

MAX_ITEMS = 1000
MAX_LINES = 20_000
MAX_CHECKLIST_BYTES = 2**20

_TOO_LARGE = f"a checklist may have at most {MAX_CHECKLIST_BYTES >> 20} MiB"
_BULLET = re.compile(
    r"[-*+–—](?:\s+|$|(?=\[.?\]))|-(?=[^\W\d_])|[•◦‣▪●・·]\s*"
    r"|\(?\d{1,4}[.)．）、](?:\s+|$|(?=[^\W\d]|\[))|(?:\d{1,4}(?:\.\d{1,4})+|\(?[a-z])[.)]\s+"
)
_BOX = re.compile(r"(?:[\[［]\s?([xXｘ✓✔]?)[-~/]?\s?[\]］](?!\()|[☐□◻⬜]|([☑☒✅✓✔]))\ufe0f?\s*")
# A byte order mark, also where files were joined, and the colours of a terminal's output.
_UNSEEN = re.compile("\ufeff|\x1b\\[[0-9;]*m")
_HEADING = re.compile(r"#{1,6}(\s|$)|#{2,6}[^#]")
_RULE = re.compile(r"([-*_=])(?: ?\1){2,}")
_UNDERLINE = re.compile("={2,}|-{3,}")
_FENCE = re.compile(r"(`{3,}|~{3,})[^`]*")
_FRONT_MATTER = re.compile(r"---\n(?:[\w-]+:.*\n(?:[ \t].*\n|- [^\[\n].*\n)*)+---\n")
# What stands before each line of a quotation, and the first of a list copied from Claude Code.
_QUOTE = re.compile(r"^(?:>(?: |$))+", re.MULTILINE)
_ELBOW = re.compile(r"^( *)⎿", re.MULTILINE)
# A table's row, or an item that is struck out.
_NO_TASK = re.compile(r"\|.*\||~~[^~]+~~")
_LEAD_IN = re.compile(r".*[:：]|\*\*[^*]+\*\*")


class Item(NamedTuple):
    subject: str
    description: str = ""
    is_done: bool = False


class Checklist(NamedTuple):
    items: list[Item]
    left_out: list[int]
    """The numbers of the lines of prose or code that stand apart from a list's items."""


class _Line(NamedTuple):
    number: int
    raw: str
    indent: int
    text: str
    """Without its bullet, number or box."""
    is_marked: bool = False
    has_box: bool = False
    is_ticked: bool = False
    is_code: bool = False


def checklist_text(data: bytes) -> str:
    if len(data) > MAX_CHECKLIST_BYTES:
        raise Refused(_TOO_LARGE)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise Refused("the checklist is not UTF-8 text: save it as UTF-8") from None


def parse_checklist(text: str) -> Checklist:
    """Touches no file. Raises Refused for what is too large, or is no text."""
    if len(text) > MAX_CHECKLIST_BYTES:
        raise Refused(_TOO_LARGE)
    if "\0" in text:
        raise Refused("the checklist is not text: it holds NUL characters")
    text = re.sub("\r\n?", "\n", _UNSEEN.sub("", text))
    text = _ELBOW.sub(r"\1 ", text)
    text = _QUOTE.sub("", text)
    if text.count("\n") > MAX_LINES:
        raise Refused(f"a checklist may have at most {MAX_LINES:,} lines")
    lines = _lines(text)
    prose = _prose(lines)
    found: list[tuple[_Line, list[str]]] = []
    parents: list[tuple[_Line, list[str]]] = []
    left_out = []
    for line, following in zip(lines, [*lines[1:], None], strict=True):
        is_blank = not line.raw
        while parents and not (is_blank or _is_under(line, parents[-1][0])):
            parents.pop()
        if parents and not line.has_box:
            parents[-1][1].append(line.raw)
        elif not line.text or _is_heading(line, following):
            continue
        elif line.number in prose or line.is_code or _NO_TASK.fullmatch(line.text):
            left_out.append(line.number)
        elif len(found) == MAX_ITEMS:
            raise Refused(f"a checklist may have at most {MAX_ITEMS:,} items")
        else:
            found.append((line, []))
            parents.append(found[-1])
    items = [
        Item(at.text, dedent("\n".join(under)).strip("\n"), at.is_ticked) for at, under in found
    ]
    return Checklist(items, left_out)


def _lines(text: str) -> list[_Line]:
    front_matter = _FRONT_MATTER.match(text)
    skipped = front_matter[0].count("\n") if front_matter else 0
    lines: list[_Line] = []
    closer = ""
    for number, whole in enumerate(text.split("\n")[skipped:], skipped + 1):
        whole = whole.rstrip()
        body = whole.lstrip()
        # An ideographic space is as wide as two.
        indent = len(whole.removesuffix(body).replace("\u3000", "  ").expandtabs(4))
        line = _Line(number, " " * indent + body, indent, body)
        fence = _FENCE.fullmatch(body)
        if closer:
            ends = body.startswith(closer) if closer != "-->" else body.endswith(closer)
            is_silent = ends or closer == "-->"
            line = line._replace(text="" if is_silent else body, is_code=True)
            closer = "" if ends else closer
        elif fence:
            line, closer = line._replace(text="", is_code=True), fence[1]
        elif body.startswith("<!--"):
            line, closer = line._replace(text=""), "" if "-->" in body else "-->"
        else:
            line = line._replace(text="") if _is_ruler(body) else _unmarked(line)
        lines.append(line)
    return lines


def _is_ruler(body: str) -> bool:
    return bool(_RULE.fullmatch(body) or _UNDERLINE.fullmatch(body))


def _unmarked(line: _Line) -> _Line:
    bullet = _BULLET.match(line.text)
    text = line.text[bullet.end() :] if bullet else line.text
    if box := _BOX.match(text):
        line = line._replace(has_box=True, is_ticked=any(box.groups()))
    return line._replace(text=text[box.end() :] if box else text, is_marked=bool(bullet or box))


def _prose(lines: list[_Line]) -> set[int]:
    """Beside marked items, a paragraph that has none is no task. Nor is a line that leads in."""
    if not any(line.is_marked for line in lines if not line.indent) and not _starts_marked(lines):
        return set()
    prose: set[int] = set()
    for _, group in groupby(lines, lambda line: bool(line.text) and not _HEADING.match(line.text)):
        block = list(group)
        has_items = any(line.is_marked for line in block)
        unmarked = (line for line in block if not line.is_marked)
        prose.update(at.number for at in unmarked if not has_items or _LEAD_IN.fullmatch(at.text))
    return prose


def _starts_marked(lines: list[_Line]) -> bool:
    return next((at.is_marked for at in lines if at.text and not _HEADING.match(at.text)), False)


def _is_under(line: _Line, item: _Line) -> bool:
    # One space before a bullet is a slip, or a number set against its right edge.
    return line.indent > item.indent + line.is_marked


def _is_heading(line: _Line, following: _Line | None) -> bool:
    if line.is_marked or line.is_code:
        return False
    is_underlined = following is not None and _UNDERLINE.fullmatch(following.raw.lstrip())
    return bool(is_underlined or _HEADING.match(line.text))
