"""A tool call in a few words: what it does, and what it would ask of the user."""

import os
from typing import NamedTuple

from taskpanel.system.records import brief, brief_command, field

_PATH_KEYS = ("file_path", "notebook_path")
_OBJECT_KEYS = ("pattern", "url", "query", "skill", "description")
_BOOKKEEPING = ("TaskCreate", "TaskUpdate", "TaskList", "TaskGet", "TodoWrite")


class Call(NamedTuple):
    id: str
    tool: str
    at: float
    activity: str | None
    request: str
    """What the user is asked, if this call is what the agent waits on."""

    @property
    def always_asks(self) -> bool:
        return self.tool in ("AskUserQuestion", "ExitPlanMode")

    @property
    def delegates(self) -> bool:
        return self.tool in ("Agent", "Task")


def call_from(block: object, at: float, cwd: str) -> Call:
    tool, given = brief(field(block, "name", "")), field(block, "input", dict[str, object]())
    target = _object_of(given, cwd)
    activity = f"{tool} {target}".strip()
    request = f"{activity}?"
    if tool == "Bash":
        request = f"run {target}?"
    elif tool == "AskUserQuestion":
        questions = field(given, "questions", list[object]())
        request = brief(field(questions[0], "question", "")) if questions else ""
        request = (request or "a question") + (f" (+{len(questions) - 1})" if questions[1:] else "")
    elif tool == "ExitPlanMode":
        heading = brief(field(given, "plan", "")[:1000].strip().partition("\n")[0].lstrip("# "))
        request = f"approve the plan: {heading}" if heading else "approve the plan?"
    shown = None if tool in _BOOKKEEPING else activity
    return Call(field(block, "id", ""), tool, at, shown, request)


def _object_of(given: dict[str, object], cwd: str) -> str:
    for key in _PATH_KEYS:
        if path := field(given, key, ""):
            return brief(path.removeprefix(os.path.join(cwd, "")))
    if command := field(given, "command", ""):
        return brief_command(command)
    return brief(next(filter(None, (field(given, key, "") for key in _OBJECT_KEYS)), ""))
