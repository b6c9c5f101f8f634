"""Reads the tasks of a plan in Markdown, for the live view, an import and a paste.

markdown-it says which lines are headings, rules and comments. Items nest by their indentation and
code fences nest too, because people and agents write much that CommonMark reads otherwise.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from textwrap import dedent
from typing import Literal, NamedTuple

from taskpanel.errors import Refused
from taskpanel.tasks.marks import Marks, read_marks, stated_status, without_bold
from taskpanel.tasks.plain import PlainTask, Status

MAX_ITEMS = 1000
MAX_LINES = 20_000
MAX_CHECKLIST_BYTES = 2**20

_TOO_LARGE = f"a checklist may have at most {MAX_CHECKLIST_BYTES >> 20} MiB"
# A line this long was probably broken by an editor, and not by the end of a thought.
_WRAP_COLUMNS = 60

# A byte order mark, also where files were joined, and the colours of a terminal's output.
_INVISIBLE = re.compile("\ufeff|\x1b\\[[0-9;]*m")
_FRONT_MATTER = re.compile(r"\A---\n(?:[\w-]+:.*\n(?:[ \t].*\n|- [^\[\n].*\n)*)+---\n")
_QUOTE = re.compile(r"^( *)(?:>(?: |$))+", re.MULTILINE)
# Agents draw one of these before the first line of their list.
_ELBOW = re.compile(r"^( *)[⎿└](?=\s)", re.MULTILINE)
_TIGHT_HEADING = re.compile(r"^(#{2,6})(?=[^#\s])")
_FENCE = re.compile(r"( *(?:[-*+] +|\d+\. +)?)(`{3,}(?!.*`)|~{3,}(?!.*~))(.*)")
_RULE = re.compile(r"={2,}|-{3,}")
# A table's row, an item that is struck out, or a tag that folds part of a page.
_NO_TASK = re.compile(r"\|.*\||~~[^~]+~~|</?(?:details|summary)\b.*")
_FIELD = re.compile(r"\*\*[^*]+(?:[:：]\*\*|\*\*[:：])")
_LEAD_IN = re.compile(r".*[:：]|\*\*[^*]+\*\*")
_HAS_LOOSE_BODY = re.compile(r"\*\*[^*]+\*\*:?$|\W*step \d", re.IGNORECASE)

_STEP_HEADING = re.compile(r"\W*(?:step|task) #?\d", re.IGNORECASE)
_PHASE_HEADING = re.compile(r"\W*(?:phase|stage|part|milestone|change|fix) \d", re.IGNORECASE)
_NUMBERED_HEADING = re.compile(r"\d{1,3}[.):]\s")
_NAMES_STEPS = re.compile(
    r"(?<!next )\bsteps\b|^[\W\d]*implementation(?: order| plan)?\W*$", re.IGNORECASE
)
_NAMES_WORK = re.compile(
    r"\b(?:steps|tasks|to-?do|implementation|changes|approach|plan|solution)\b", re.IGNORECASE
)
_NAMES_BACKGROUND = re.compile(
    r"[\W\d]*(?:(?:key|critical|open|current|relevant|affected|success|acceptance|design|new) )?"
    r"(?:context|background|overview|summary|problems?(?: statement)?|root cause|(?:non-)?goals?"
    r"|files?(?: to .*| changed| modified| structure)?|verification(?: \w+)?|test(?:ing| plan)"
    r"|criteria|(?:out of |not in )?scope|notes?|risks?(?: .*)?|questions|references|decisions"
    r"|assumptions|state|rollback(?: plan)?|expected results?)\W*",
    re.IGNORECASE,
)


class Item(NamedTuple):
    subject: str
    """If items in several sections have the same text, each gets " (its section)" added."""
    description: str = ""
    status: Status = "pending"
    section: str = ""
    line: int = 0

    def as_task(self, task_id: str = "") -> PlainTask:
        metadata = {"section": self.section} if self.section else None
        return PlainTask(
            task_id, self.subject, self.description, status=self.status, metadata=metadata
        )


class Checklist(NamedTuple):
    items: list[Item]
    left_out: list[int]
    """The numbers of the lines that hold text, and are in no task."""
    has_other_items: bool = False
    """Whether `left_out` has list items, which parsing with `every_item` would make tasks of."""
    has_boxes: bool = False
    problem: str | None = None
    """Names a line that looks like an open box and is no task. The plan is then not complete."""


_Kind = Literal["text", "blank", "heading", "rule", "code", "markup"]
"""`markup` is a comment, or the line that opens or closes a block of code."""


class _Line(NamedTuple):
    number: int
    raw: str
    indent: int
    kind: _Kind
    marks: Marks
    headings: tuple["_Line", ...] = ()
    """The headings above it, outermost first."""
    level: int = 0
    """A heading's level."""

    @property
    def text(self) -> str:
        return self.marks.text


@dataclass
class _ParsedTask:
    line: _Line
    subject: list[str]
    """The text of its line, and of each line onto which that was wrapped."""
    body: list[_Line] = field(default_factory=list)

    @property
    def next_number(self) -> int:
        return self.line.number + len(self.subject)


def checklist_text(data: bytes) -> str:
    if len(data) > MAX_CHECKLIST_BYTES:
        raise Refused(_TOO_LARGE)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise Refused("the checklist is not UTF-8 text: save it as UTF-8") from None


def parse_checklist(text: str, *, every_item: bool = False) -> Checklist:
    """Finds the tasks in a text: its checkboxes, or else its steps, or else all of its items.

    With `every_item`, it takes all items even if there are checkboxes or steps. Raises Refused for
    what is too large, or is not text.
    """
    raws = _normalized(text).split("\n")
    code, unclosed = _code_blocks(raws)
    lines = _with_stated_statuses(list(_lines(raws, code)))
    has_boxes = any(line.marks.has_box and line.text for line in lines)
    if every_item:
        tasks = _all_items(lines)
    elif has_boxes:
        tasks = _boxes(lines)
    else:
        tasks = _steps(lines) or _all_items(lines)
    if len(tasks) > MAX_ITEMS:
        raise Refused(f"a checklist may have at most {MAX_ITEMS:,} items")
    used = {line.number for task in tasks for line in task.body}
    used.update(n for task in tasks for n in range(task.line.number, task.next_number))
    with_text = (line for line in lines if line.kind in ("text", "code") and line.text)
    left_out = [line for line in with_text if line.number not in used]
    has_other_items = any(at.marks.is_item and not _NO_TASK.fullmatch(at.text) for at in left_out)
    numbers = [line.number for line in left_out]
    problem = _problem(lines, unclosed)
    return Checklist(_items(tasks, lines), numbers, has_other_items, has_boxes, problem)


def _problem(lines: Sequence[_Line], unclosed: int | None) -> str | None:
    for line in lines:
        if line.marks.has_box and line.marks.status != "completed" and not line.text:
            return f"the box on line {line.number} has no text"
        # Any earlier fence may be the one that lacks its end, so any code may be meant as tasks.
        if unclosed and line.kind == "code" and line.number < unclosed:
            marks = read_marks(line.text)
            if marks.has_box and marks.status != "completed":
                return f"the box on line {line.number} may be a task: a code fence is not closed"
    return None


def _normalized(text: str) -> str:
    """Removes byte order marks, colours, quote marks and front matter, and evens out whitespace.

    Every line keeps its number. Raises Refused if the text is too large, or holds a NUL.
    """
    if len(text) > MAX_CHECKLIST_BYTES:
        raise Refused(_TOO_LARGE)
    if "\0" in text:
        raise Refused("the checklist is not text: it holds NUL characters")
    text = re.sub("\r\n?", "\n", _INVISIBLE.sub("", text))
    if text.count("\n") > MAX_LINES:
        raise Refused(f"a checklist may have at most {MAX_LINES:,} lines")
    text = _QUOTE.sub(r"\1", _ELBOW.sub(r"\1 ", text))
    text = "\n".join(map(_indented_with_spaces, text.split("\n")))
    return _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text)


def _indented_with_spaces(line: str) -> str:
    body = line.strip()
    # An ideographic space is as wide as two.
    margin = line.rstrip().removesuffix(body).replace("\u3000", "  ").expandtabs(4)
    return " " * len(margin) + body


def _code_blocks(raws: Sequence[str]) -> tuple[dict[int, _Kind], int | None]:
    """Returns the kind of each line of a code block by index, and a stray fence's line number.

    A fence that names a language opens a block even inside another, and one that is never closed
    hides nothing. A stray fence is a bare one that is left over.
    """
    opened: list[tuple[int, int, str]] = []
    blocks: list[tuple[int, int]] = []
    for index, raw in enumerate(raws):
        if not (fence := _FENCE.match(raw)):
            continue
        margin, marks, language = fence.groups()
        if opened and (not marks.startswith(opened[-1][2]) or len(margin) > opened[-1][1] + 3):
            continue
        if language or not opened:
            opened.append((index, len(margin), marks))
            continue
        first = opened.pop()[0]
        while blocks and blocks[-1][0] > first:
            blocks.pop()
        blocks.append((first, index))
    kinds: dict[int, _Kind] = {index: "markup" for index, *_ in opened}
    for first, last in blocks:
        kinds.update(dict.fromkeys(range(first, last), "code"))
        kinds[first] = kinds[last] = "markup"
    return kinds, next((at + 1 for at, _, marks in opened if raws[at].endswith(marks)), None)


def _lines(raws: Sequence[str], code: dict[int, _Kind]) -> Iterator[_Line]:
    kinds, titles = _blocks(["" if index in code else raw for index, raw in enumerate(raws)])
    kinds |= code
    headings: tuple[_Line, ...] = ()
    for index, raw in enumerate(raws):
        body = raw.lstrip()
        kind = kinds.get(index, "rule" if _RULE.fullmatch(body) else "text") if body else "blank"
        marks = read_marks(body) if kind == "text" else Marks(body)
        line = _Line(index + 1, raw, len(raw) - len(body), kind, marks, headings)
        if index in titles:
            level, title = titles[index]
            headings = tuple(each for each in headings if each.level < level)
            marks = read_marks(title, is_heading=True)
            line = line._replace(kind="heading", marks=marks, headings=headings, level=level)
            headings += (line,)
        yield line


def _with_stated_statuses(lines: list[_Line]) -> list[_Line]:
    """Applies each `**Status:**` field to its heading, unless that section has checkboxes."""
    with_boxes = {at.number for line in lines if line.marks.has_box for at in line.headings}
    for line in lines:
        if line.kind == "text" and line.headings and (status := stated_status(line.text)):
            heading = line.headings[-1]
            if heading.level > 1 and heading.number not in with_boxes and not heading.marks.status:
                marks = heading.marks._replace(status=status, has_box=bool(with_boxes))
                lines[heading.number - 1] = heading._replace(marks=marks)
    return lines


def _blocks(raws: Sequence[str]) -> tuple[dict[int, _Kind], dict[int, tuple[int, str]]]:
    """Returns two maps by line index: the kinds of comments and rules; headings' (level, title)."""
    # `status` imports this module, and must not pay for the parser unless it reads a plan.
    from markdown_it import MarkdownIt

    # People indent freely, so indentation alone does not make code.
    parser = MarkdownIt("commonmark").disable(["code", "fence", "reference", "inline"])
    # A comment that is never closed hides nothing.
    last_end = max((index for index, raw in enumerate(raws) if "-->" in raw), default=-1)
    lines = (_as_commonmark(raw, index <= last_end) for index, raw in enumerate(raws))
    tokens = parser.parse("\n".join(lines))
    kinds: dict[int, _Kind] = {}
    titles: dict[int, tuple[int, str]] = {}
    for index, token in enumerate(tokens):
        first, end = token.map or (0, 0)
        if token.type == "html_block":
            kinds.update(dict.fromkeys(range(first, end), "markup"))
        elif token.type == "hr":
            kinds[first] = "rule"
        elif token.type == "heading_open" and token.markup.startswith("#"):
            titles[first] = len(token.markup), tokens[index + 1].content
        elif token.type == "heading_open":
            # Of several plain lines above an underline, only the last is meant as the heading.
            titles[end - 2] = int(token.tag[1]), raws[end - 2].strip()
            kinds[end - 1] = "rule"
    return kinds, titles


def _as_commonmark(raw: str, may_open_comment: bool) -> str:
    """Rewrites a loosely typed item or heading as CommonMark, and an HTML tag as plain text."""
    body = raw.lstrip()
    margin = raw.removesuffix(body)
    marks = read_marks(body)
    if marks.is_item and marks.text.strip("-*_ "):
        # A comment's last line may look like an item.
        return f"{margin}- item{' -->' if '-->' in body else ''}"
    if body.startswith("<") and not (may_open_comment and body.startswith("<!--")):
        return f"{margin}text {body}"
    return margin + _TIGHT_HEADING.sub(r"\1 ", body)


def _all_items(lines: Sequence[_Line]) -> list[_ParsedTask]:
    """Returns a task for every list item, and every plain line that is not prose around a list.

    A nested item is a task of its own only if it has a checkbox or a status symbol.
    """
    prose = _prose(lines)
    with_status = {line.number for line in lines if line.marks.status}
    return _gather(lines, lambda line: line.number not in prose, with_status)


def _boxes(lines: Sequence[_Line]) -> list[_ParsedTask]:
    """Returns a task for each checkbox, and for other items at its indent in its paragraph."""
    own_tasks = {line.number for line in lines if line.marks.has_box}
    among_boxes: set[int] = set()
    for paragraph in _paragraphs(lines):
        boxes = [line for line in paragraph if line.marks.has_box]
        indents = {line.indent for line in boxes if line.marks.bullet != "|"}
        # An agent's screen has no bullets, so there a symbol is a box and a plain line an item.
        is_screen = bool(boxes) and not any(line.marks.bullet for line in boxes)
        symbols = {line.marks.status for line in paragraph if not line.marks.has_box}
        if is_screen or "pending" in symbols:
            own_tasks.update(line.number for line in paragraph if line.marks.status)
        among_boxes.update(
            line.number
            for line in paragraph
            if line.indent in indents
            and not (_FIELD.match(line.text) or stated_status(line.text))
            and (line.marks.is_item or (is_screen and not _LEAD_IN.fullmatch(line.text)))
        )
    starts = own_tasks | among_boxes
    return _gather(lines, lambda line: line.number in starts, own_tasks, takes_loose_body=True)


def _steps(lines: Sequence[_Line]) -> list[_ParsedTask]:
    """Returns a task for each heading or list item that looks like a step of a plan.

    It is for plans with no checkboxes. A plain list with no such structure gives no tasks.
    """
    work = [line for line in lines if not _is_background(line)]
    headings = [line for line in work if line.kind == "heading"]

    def titled(pattern: re.Pattern[str], among: Sequence[_Line]) -> list[_ParsedTask]:
        return _heading_tasks([each for each in among if pattern.match(each.text)], lines)

    def under(pattern: re.Pattern[str], among: Sequence[_Line]) -> list[_Line]:
        return [at for at in among if at.headings and pattern.search(at.headings[-1].text)]

    def listed(phases: list[_ParsedTask]) -> list[_ParsedTask]:
        """Returns the numbered items of the phases if each has some, and otherwise the phases."""
        lists = [_numbered_items(phase.body) for phase in phases]
        return [task for each in lists for task in each] if all(lists) else phases

    found = (
        titled(_STEP_HEADING, headings)
        or titled(_NUMBERED_HEADING, under(_NAMES_STEPS, headings))
        or _numbered_items(under(_NAMES_STEPS, work))
        or listed(titled(_PHASE_HEADING, under(_NAMES_STEPS, headings)))
        or titled(_NUMBERED_HEADING, headings)
    )
    if found or len(work) == len(lines):
        return found
    # The text explains itself in sections, so it is a document and not every list is work.
    subheadings = [each for each in under(_NAMES_WORK, headings) if each.level > 2]
    # Steps may follow `## Context` with no heading of their own level in between.
    any_heading = [line for line in lines if line.kind == "heading" and line.level > 2]
    return (
        titled(_PHASE_HEADING, headings)
        or _numbered_items(under(_NAMES_WORK, work))
        or _heading_tasks(subheadings, lines)
        or titled(_STEP_HEADING, any_heading)
        or titled(_PHASE_HEADING, any_heading)
        or titled(_NUMBERED_HEADING, any_heading)
        or _numbered_items(work)
        or _gather(work, lambda line: line.marks.is_item)
    )


def _is_background(line: _Line) -> bool:
    """Whether the line stands in a section such as Context, Files or Verification."""
    headings = (*line.headings, line) if line.kind == "heading" else line.headings
    # A title such as `# Notes` names the whole text, and not a part of it.
    return any(each.level > 1 and _NAMES_BACKGROUND.fullmatch(each.text) for each in headings)


def _heading_tasks(headings: Sequence[_Line], lines: Sequence[_Line]) -> list[_ParsedTask]:
    """Makes a task of each of `headings` at their commonest level, with its section as the body."""
    if not headings:
        return []
    level = Counter(each.level for each in headings).most_common(1)[0][0]
    tasks = {at.number: _ParsedTask(at, [at.text]) for at in headings if at.level == level}
    for line in lines:
        for heading in line.headings:
            if heading.number in tasks and line.kind != "rule":
                tasks[heading.number].body.append(line)
    return list(tasks.values())


def _numbered_items(lines: Sequence[_Line]) -> list[_ParsedTask]:
    return _gather(lines, lambda line: line.marks.is_numbered)


def _gather(
    lines: Sequence[_Line],
    starts_task: Callable[[_Line], bool],
    standing_alone: Container[int] = (),
    takes_loose_body: bool = False,
) -> list[_ParsedTask]:
    """Returns a task for each line that `starts_task`. Lines indented under it are its body.

    A line whose number is in `standing_alone` joins no body, so it can be a task itself. With
    `takes_loose_body`, a task that is all bold or starts with "Step 1" also gets the unindented
    text below it, up to the next task, heading or rule.
    """
    tasks: list[_ParsedTask] = []
    parents: list[_ParsedTask] = []
    loose: _ParsedTask | None = None
    for line in lines:
        if tasks and _continues_subject(tasks[-1], line):
            tasks[-1].subject.append(line.text)
            continue
        while parents and line.kind != "blank" and not _is_under(line, parents[-1].line):
            parents.pop()
        can_be_task = line.kind == "text" or line.marks.has_box
        is_text = can_be_task and bool(line.text) and not _NO_TASK.fullmatch(line.text)
        if parents and line.number not in standing_alone:
            parents[-1].body.append(line)
        elif is_text and starts_task(line):
            tasks.append(_ParsedTask(line, [line.text]))
            parents.append(tasks[-1])
            # A step that is written like a heading owns the text below it, indented or not.
            is_heading = line.kind == "heading" or _HAS_LOOSE_BODY.match(line.text)
            loose = tasks[-1] if takes_loose_body and is_heading else None
        elif line.kind in ("heading", "rule") or line.marks.has_box:
            loose = None
        elif loose:
            loose.body.append(line)
    return tasks


def _is_under(line: _Line, item: _Line) -> bool:
    # One more space before a bullet is a typo or a right-aligned number, and is not nesting.
    slack = 1 if line.marks.is_item else 0
    return line.indent > item.indent + slack


def _continues_subject(task: _ParsedTask, line: _Line) -> bool:
    """Whether the line is the rest of an item that was wrapped."""
    marks, before = task.line.marks, task.subject[-1]
    if line.number != task.next_number or line.kind != "text" or line.marks.is_item:
        return False
    is_no_sentence = _LEAD_IN.fullmatch(line.text) or _NO_TASK.fullmatch(line.text)
    if task.line.level or not marks.is_item or is_no_sentence:
        return False
    is_long = len(before) >= _WRAP_COLUMNS
    if line.indent > task.line.indent:
        is_mid_sentence = not (before.endswith((".", ":", "*")) or line.text[0].isupper())
        return marks.has_box and is_long and is_mid_sentence
    if marks.has_box and marks.bullet:
        return not _LEAD_IN.fullmatch(before) and not line.text.startswith("**")
    return is_long or (" " in before and line.text[0].islower())


def _paragraphs(lines: Sequence[_Line]) -> Iterator[list[_Line]]:
    """Yields each run of text lines that no blank line, heading or code interrupts."""
    for is_text, run in groupby(lines, lambda line: line.kind == "text" and bool(line.text)):
        if is_text:
            yield list(run)


def _prose(lines: Sequence[_Line]) -> set[int]:
    """Returns the numbers of the lines that are prose around a list, and so are not tasks.

    These are the paragraphs with no item, and the lines that introduce a list.
    """
    paragraphs = list(_paragraphs(lines))
    starts_with_item = bool(paragraphs) and paragraphs[0][0].marks.is_item
    if not starts_with_item and not any(at.marks.is_item and not at.indent for at in lines):
        return set()
    prose: set[int] = set()
    for paragraph in paragraphs:
        has_items = any(line.marks.is_item for line in paragraph)
        plain = (line for line in paragraph if not line.marks.is_item)
        prose.update(at.number for at in plain if not has_items or _LEAD_IN.fullmatch(at.text))
    return prose


def _items(tasks: Sequence[_ParsedTask], lines: Sequence[_Line]) -> list[Item]:
    sections = _section_names(lines)
    items = [
        Item(
            without_bold(" ".join(task.subject)),
            dedent("\n".join(line.raw for line in task.body)).strip("\n"),
            task.line.marks.status or "pending",
            sections.get(task.line.headings[-1].number, "") if task.line.headings else "",
            task.line.number,
        )
        for task in tasks
    ]
    sections_with = Counter(subject for subject, _ in {(at.subject, at.section) for at in items})
    return [
        item._replace(subject=f"{item.subject} ({item.section})")
        if item.section and sections_with[item.subject] > 1
        else item
        for item in items
    ]


def _section_names(lines: Sequence[_Line]) -> dict[int, str]:
    """Maps each heading's line number to a section name. A lone level 1 title is left out.

    A heading whose text is repeated is named "parent / heading".
    """
    headings = [line for line in lines if line.kind == "heading"]
    if sum(each.level == 1 for each in headings) == 1:
        headings = [each for each in headings if each.level > 1]
    uses = Counter(each.text for each in headings)
    names: dict[int, str] = {}
    for each in headings:
        parent = names.get(each.headings[-1].number) if each.headings else None
        title = without_bold(each.text)
        names[each.number] = f"{parent} / {title}" if parent and uses[each.text] > 1 else title
    return names
