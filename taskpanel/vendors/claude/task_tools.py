"""Makes events from the calls with which Claude Code keeps its list: tasks, or the older todos."""

import re
from typing import Any

from taskpanel.agents.events import AgentEvent, PlanSet, TaskChanged, TasksListed, TranscriptInfo
from taskpanel.agents.transcripts.tools import ToolCall
from taskpanel.errors import Unreadable
from taskpanel.system.json_lines import Record
from taskpanel.system.records import field
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.reading import task_from

TASK_TOOLS = ("TaskCreate", "TaskUpdate", "TaskList", "TaskGet", "TodoWrite")

_TASK_KEYS = ("subject", "description", "activeForm", "owner", "status", "metadata")
_DEPENDENCY_KEYS = ("blocks", "blockedBy")
# The ledger's key for each key of an input. If an input has two spellings, the later one counts.
_INPUT_KEYS = {
    **dict.fromkeys(("content", "name", "title"), "subject"),
    **dict.fromkeys(("id", "task_id", "taskId"), "id"),
    "active_form": "activeForm",
    "addBlocks": "blocks",
    "addBlockedBy": "blockedBy",
    **{key: key for key in (*_TASK_KEYS, "todos")},
}
_TODO_KEYS = {"content": "subject", "id": "todoId"}
# A subagent of 2.1.87 records only the text of a result.
_CREATED = r"(?s)Task #(\S+) created successfully: (.*)"
_UPDATED = r"Updated task #(\S+) ?(.*)"


def tool_of(details: Record | None) -> str:
    """Infers from a result's fields which task tool gave it, or returns "" if none did."""
    if not details:
        return ""
    if "newTodos" in details:
        return "TodoWrite"
    if "updatedFields" in details and "taskId" in details:
        return "TaskUpdate"
    # Other tools' results have a `task` or `tasks` too, but with no subject.
    if "subject" in (task := field(details, "task", Record())):
        return "TaskGet" if "status" in task else "TaskCreate"
    tasks: list[object] = field(details, "tasks", [])
    return "TaskList" if any(field(each, "subject", "") != "" for each in tasks) else ""


def task_event(
    call: ToolCall, at: float, text: str, details: Record | None, info: TranscriptInfo
) -> AgentEvent | None:
    """Returns the event for a finished call of a task tool, or None if there is none.

    `text` is the call's result, and `details` is the structured result recorded with it.
    """
    key, tool, arguments = f"{call.id}@{at}", call.tool, call.arguments
    given = {ours: arguments[each] for each, ours in _INPUT_KEYS.items() if each in arguments}
    task = field(details, "task", Record())
    if tool == "TaskCreate":
        if not task and (found := re.match(_CREATED, text)):
            task = {"id": found[1], "subject": found[2]}
        fields = _only(given, "description", "activeForm", "metadata")
        fields |= _only(task, "subject", "description")
        return TaskChanged(key, at, str(task["id"]), fields, is_new=True) if "id" in task else None
    if tool == "TaskUpdate":
        return _update(key, at, given, text, details, info.member)
    if tool == "TodoWrite":
        todos = given.get("todos") if details is None else details.get("newTodos")
        return PlanSet(key, at, *steps_from(todos)) if isinstance(todos, list) else None
    listed = [task] if task else field(details, "tasks", list[Any]())
    keys = ("id", *_TASK_KEYS, *_DEPENDENCY_KEYS)
    tasks = [_only(each, *keys) for each in listed if isinstance(each, dict)]
    # A subagent that misses some tasks may only have looked in another list than its lead's.
    is_whole = tool == "TaskList" and "tasks" in (details or ()) and not info.is_subagent
    return TasksListed(key, at, tasks, is_whole) if tasks or is_whole else None


def steps_from(todos: list[object]) -> tuple[list[PlainTask], str | None]:
    """Returns the readable todos as steps, and why the last bad one was left out, or None."""
    steps, problem = [], None
    for position, todo in enumerate(todos, start=1):
        if isinstance(todo, dict):
            todo = {_TODO_KEYS.get(key.lower(), key): value for key, value in todo.items()}
            todo["id"] = ""
        try:
            steps.append(task_from(todo))
        except Unreadable as error:
            problem = f"todo {position}: {error}"
    return steps, problem


def _update(
    key: str, at: float, given: Record, text: str, details: Record | None, member: str | None
) -> TaskChanged | None:
    if field(details, "success", False):
        task_id = field(details, "taskId", "") or str(given.get("id", ""))
        updated: list[object] = field(details, "updatedFields", [*given])
    elif details is None and (found := re.match(_UPDATED, text)):
        task_id, updated = found[1], [*found[2].split(", ")]
    else:
        return None
    fields = _only(given, *(each for each in (*_TASK_KEYS, *_DEPENDENCY_KEYS) if each in updated))
    if status := field(field(details, "statusChange", Record()), "to", ""):
        fields["status"] = status
    if "deleted" in updated or fields.get("status") == "deleted":
        return TaskChanged(key, at, task_id, {}, is_deleted=True)
    # A teammate that starts a task becomes its owner without asking.
    if "owner" in updated and member:
        fields.setdefault("owner", member)
    return TaskChanged(key, at, task_id, fields) if fields else None


def _only(record: Record, *keys: str) -> Record:
    return {key: record[key] for key in keys if record.get(key) is not None}
