"""Reads Markdown plans, and finds the ones that an agent wrote or ticked. None is ever written.

The live view, the evidence and history all learn of a Markdown plan from `plan_edits`.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.events import AgentEvent, CommandRan, FileEdited
from taskpanel.agents.transcripts.diffs import numbered_lines
from taskpanel.agents.transcripts.plans import Plan, PlanSource, PlanSteps
from taskpanel.errors import Refused, Unreadable
from taskpanel.system.files import Signature, file_status, modified_at, read_small, signature
from taskpanel.system.records import folder_field
from taskpanel.tasks.markdown import MAX_ITEMS, Checklist, Item, checklist_text, parse_checklist
from taskpanel.tasks.marks import read_marks, split_label, without_bold
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import ListRef

_MARKDOWN = (".md", ".markdown")
# These have boxes too, but they are forms to fill in, or instructions for an agent.
_NO_PLAN = re.compile(
    r"(?:pull|merge)[-_]?request|issue[-_]template"
    r"|(?:^|[-_.])(?:[pm]r|issue)[-_.]?(?:body|desc\w*|template|summary|message)|^(?:[pm]r|body)\."
    r"|^(?:skill|claude|agents|gemini)\.",
    re.IGNORECASE,
)

_BARE = r"(?:\\ |[\w./~@+-])+"
_WORD = rf"""("[^"\n]+"|'[^'\n]+'|{_BARE})"""
# A match begins only at a word's start, or a long word would take quadratic time.
_BARE_PATH = re.compile(rf"(?<![\w./~@+-]){_BARE}\.(?:md|markdown)\b", re.IGNORECASE)
_PATH = re.compile(rf"""(?<=["'])[^"'\n]+\.(?:md|markdown)(?=["'])|{_BARE_PATH.pattern}""", re.I)
_FOLDER = re.compile(rf"\bcd\s+{_WORD}")
# These commands may name a task without changing it.
_READ_ONLY_COMMAND = re.compile(r"(?:^|&&|[;\n]|\|\|?\s)\s*(?:git|gh|grep|rg|echo)\s[^;&\n]*")
_WRITES_WHOLE = re.compile(rf"\b(?:cat\b[^\n|;&]*>|tee(?:\s+-a)?)\s*{_WORD}")
_EDITS = re.compile(
    r"\b(?:g?sed|perl|ruby|awk)\b[^\n]*?\s(?:-[A-Za-z0]*i|--in-place)"
    r"|\b(?:mv|sd|sponge|write|write_text|writeFileSync)\b"
)
_TEXT_AFTER_TICK = re.compile(r"""\[[xX]\]\*? +([^/|#"'\n]+)""")
_LABEL_PATTERN = re.compile(r"\b(?:[A-Z]{1,5}-?|\d+\.)(?:[\d.]|\[[\d-]+\])+[a-z]?")
# A file's time can be coarser than a transcript's.
_CLOCK_SLACK = 2.0


def read_plan(path: Path) -> tuple[Checklist, os.stat_result]:
    """Returns the file's tasks and its `stat` result. Raises FileNotFoundError or Unreadable."""
    data, status = read_small(path)
    try:
        return parse_checklist(checklist_text(data)), status
    except Refused as error:
        raise Unreadable(str(error)) from None


class _FileSteps(PlanSteps):
    """Keeps a task's id when lines move, or when it vanishes and returns, as between branches."""

    match_keys = (
        lambda task: (task.subject, task.section),
        lambda task: task.subject,
        # The plan was numbered afresh.
        lambda task: split_label(task.subject)[1],
        # The task was reworded, or got a note as it was ticked.
        lambda task: split_label(task.subject)[0] or tuple(re.findall(r"\w+", task.subject)[:3]),
    )
    _absent: Sequence[PlainTask] = ()

    def replace(self, steps: Sequence[PlainTask]) -> bool:
        self._absent = self._renumber(steps, [*self.tasks, *self._absent])[:MAX_ITEMS]
        return False


class PlanFile(PlanSource):
    """A Markdown file that is read as a list.

    It keeps its last tasks while the file is missing, empty or unreadable, as during a save.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._steps = _FileSteps()
        self._signature: Signature | None = None

    def new_plans(self) -> Sequence[Plan]:
        if (status := file_status(self.path)) and signature(status) == self._signature:
            return []
        self._signature = None
        try:
            checklist, status = read_plan(self.path)
        except FileNotFoundError:
            if self.tasks:
                raise Unreadable("the file is gone; these were its tasks") from None
            raise
        if not checklist.items:
            before = " now; these were its tasks" if self.tasks else ""
            raise Unreadable(f"the file has no tasks{before}")
        self._signature = signature(status)
        self.problems = {self.path.name: checklist.problem} if checklist.problem else {}
        steps = [item.as_task() for item in checklist.items]
        return [Plan(steps, status.st_mtime, is_timed=False)]


class PlanEdit(NamedTuple):
    """An agent ticked boxes in a Markdown file, or wrote a new plan there."""

    id: str
    at: float
    ref: ListRef
    ticked: tuple[Item, ...] = ()
    """The text and line of each box just after its tick. A command may tick some and name none."""
    is_new_plan: bool = False


def plan_edits(event: AgentEvent, cwd: Path | None) -> Sequence[PlanEdit]:
    """Returns the ticks and new Markdown plans that this event made.

    `cwd` is the session's folder. For a shell command, we check against the file as it is now.
    """
    if isinstance(event, FileEdited) and event.change != "deleted" and _may_be_plan(event.path):
        return _in_diff(event)
    if isinstance(event, CommandRan) and event.exit_code is not None and "[" in event.command:
        return list(_in_command(event, event.cwd or cwd))
    return ()


def ticked_tasks(edit: PlanEdit) -> list[Item]:
    """Returns the task of each ticked box, or one made from the box's text if the file lacks it."""
    items, found = list(tasks_in(edit.ref.path)), []
    for box in edit.ticked:
        # A subject is longer than its box's line if that is wrapped, or if its section is added.
        alike = [each for each in items if f"{each.subject} ".startswith(f"{box.subject} ")]
        alike = [each for each in alike if each.subject == box.subject] or alike
        alike = [each for each in alike if each.status == "completed"] or alike
        if not alike:
            found.append(Item(box.subject, status="completed"))
            continue
        line = box.line or alike[-1].line
        found.append(min(alike, key=lambda each: abs(each.line - line)))
        items.remove(found[-1])
    return found


def tasks_in(path: Path) -> Sequence[Item]:
    """Returns the file's tasks as they are now, or none if it cannot be read."""
    try:
        return _tasks_of_version(path, signature(os.stat(path)))
    except (OSError, ValueError, Unreadable):
        return ()


@lru_cache(maxsize=8)
def _tasks_of_version(path: Path, _: Signature) -> Sequence[Item]:
    return read_plan(path)[0].items


def _may_be_plan(path: str) -> bool:
    if not (path.lower().endswith(_MARKDOWN) and folder_field({"path": path}, "path")):
        return False
    folder, name = os.path.split(path)
    folder = os.path.basename(folder)
    is_form_folder = "template" in folder.lower() and _NO_PLAN.search(folder)
    return not (is_form_folder or _NO_PLAN.search(name))


def _in_diff(event: FileEdited) -> Sequence[PlanEdit]:
    opened: Counter[str] = Counter()
    closed: Counter[str] = Counter()
    added: list[Item] = []
    new_open, has_old_boxes = 0, False
    for line, _, number in numbered_lines(event.diff):
        sign, marks = line[:1], read_marks(line[1:].strip().lstrip("\ufeff># "))
        if not (sign in "+- " and marks.has_box and marks.text):
            continue
        text, is_ticked = without_bold(marks.text), marks.status == "completed"
        if sign == "-":
            (closed if is_ticked else opened)[text] += 1
        elif sign == " ":
            has_old_boxes = True
        elif is_ticked:
            added.append(Item(text, line=number))
        elif not opened[text]:
            new_open += 1
    ticked = []
    for box in added:
        if closed[box.subject]:
            # It was ticked before, and has only moved.
            closed[box.subject] -= 1
        elif before := _open_box_like(box.subject, opened):
            opened[before] -= 1
            ticked.append(box)
    is_new = not (ticked or has_old_boxes) and new_open >= (1 if event.change == "created" else 2)
    if ticked or (is_new and _has_boxes_outside_code(event.diff)):
        return [PlanEdit(event.id, event.at, ListRef.of_file(event.path), tuple(ticked), is_new)]
    return ()


def _open_box_like(text: str, opened: Counter[str]) -> str | None:
    """Returns the text in `opened` of the unticked box that became this ticked one, or None.

    The texts need not be equal, because agents often add a note as they tick.
    """
    left, label = list(+opened), split_label(text)[0]
    if text in left:
        return text
    alike = (each for each in left if each in text or (label and split_label(each)[0] == label))
    return next(alike, None)


def _has_boxes_outside_code(diff: str) -> bool:
    text = "\n".join(line[1:] for line in diff.split("\n") if line.startswith(("+", " ")))
    try:
        return parse_checklist(text).has_boxes
    except Refused:
        return False


def _in_command(event: CommandRan, cwd: Path | None) -> Iterator[PlanEdit]:
    # Unescape the command, so that `\[x\]` matches as a box. Escaped spaces in names stay escaped.
    command = re.sub(r"\\(?! )", "", _READ_ONLY_COMMAND.sub("", event.command))
    script = command.replace("\\", "")
    whole = _WRITES_WHOLE.findall(command) if "[ ]" in script else []
    is_ticking = "[x]" in script.lower() and not whole and _EDITS.search(script)
    if cwd is None or not (whole or is_ticking):
        return
    folder = next((_path_of(each, cwd) for each in _FOLDER.findall(command)), cwd)
    names = whole or [
        name
        for text in _PATH.findall(command)
        # Text in quotes is either one name with spaces, or a script that ends with a name.
        for name in ([text] if modified_at(_path_of(text, folder)) else _BARE_PATH.findall(text))
    ]
    for path in dict.fromkeys(_path_of(name, folder) for name in names):
        if not _may_be_plan(str(path)):
            continue
        if modified_at(path) < (event.started or event.at) - _CLOCK_SLACK:
            continue
        items, ref = tasks_in(path), ListRef.of_file(path)
        done = [item for item in items if item.status == "completed"]
        if whole and items:
            yield PlanEdit(event.id, event.at, ref, is_new_plan=True)
        elif done:
            yield PlanEdit(event.id, event.at, ref, tuple(_named_in(script, done)))


def _path_of(word: str, folder: Path) -> Path:
    return folder / os.path.expanduser(word.strip("\"'").replace("\\ ", " "))


def _named_in(script: str, items: Sequence[Item]) -> Iterator[Item]:
    """Yields each task that a script names by label (`T00[1-3]`) or by first words."""
    patterns = [each.rstrip(".") for each in _LABEL_PATTERN.findall(script)]
    starts = [without_bold(each).strip(" *") for each in _TEXT_AFTER_TICK.findall(script)]
    for item in items:
        label = split_label(item.subject)[0]
        has_label = label and any(fnmatchcase(label, pattern) for pattern in patterns)
        if has_label or any(f"{item.subject} ".startswith(f"{start} ") for start in starts):
            yield item
