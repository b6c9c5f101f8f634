"""What a tool call and its result did, as an entry of the journal."""

import re
from typing import Any

from taskpanel.agents.events import AgentEvent, FileEdited, PlanSet, TaskChanged, TasksListed
from taskpanel.system.records import field
from taskpanel.vendors.claude.todos import steps_from

EDIT_TOOLS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
TASK_TOOLS = ("TaskCreate", "TaskUpdate", "TaskList", "TaskGet", "TodoWrite")

Call = tuple[str, dict[str, Any]]
"""A tool's name, and as much of its input as history keeps."""

_TASK_KEYS = ("subject", "description", "activeForm", "owner", "status", "metadata")
_EDGES = ("blocks", "blockedBy")
# Where an input has two spellings of one key, the later of these counts.
_SPELLINGS = {
    **dict.fromkeys(("content", "name", "title"), "subject"),
    **dict.fromkeys(("id", "task_id", "taskId"), "id"),
    "active_form": "activeForm",
    "addBlocks": "blocks",
    "addBlockedBy": "blockedBy",
    **{key: key for key in (*_TASK_KEYS, "todos")},
}
# A subagent of 2.1.87 records only the text of a result.
_CREATED = re.compile(r"Task #(\S+) created successfully: (.*)", re.DOTALL)
_UPDATED = re.compile(r"Updated task #(\S+) ?(.*)")


def call_in(block: object) -> Call | None:
    name, given = field(block, "name", ""), field(block, "input", dict[str, Any]())
    if name in EDIT_TOOLS:
        return name, {"path": field(given, "file_path", "") or field(given, "notebook_path", "")}
    if name in TASK_TOOLS:
        return name, {key: given[spelt] for spelt, key in _SPELLINGS.items() if spelt in given}
    return None


def entry_for(
    call: Call | None, block: object, result: object, key: str, at: float, member: str | None
) -> AgentEvent | None:
    """`block` is the result as the model got it, and `result` what stands beside the message."""
    if field(block, "is_error", False):
        return None
    name, given = call or (_tool_of(result), {})
    if name in EDIT_TOOLS:
        return FileEdited(key, at, given["path"]) if given["path"] else None
    text, task = _text_of(block), field(result, "task", dict[str, Any]())
    if name == "TaskCreate":
        if not task and (found := _CREATED.match(text)):
            task = {"id": found[1], "subject": found[2]}
        fields = _only(given, "description", "activeForm", "metadata")
        fields |= _only(task, "subject", "description")
        return TaskChanged(key, at, str(task["id"]), fields, is_new=True) if "id" in task else None
    if name == "TaskUpdate":
        return _update(given, result, text, key, at, member)
    if name == "TodoWrite":
        todos = result.get("newTodos") if isinstance(result, dict) else given.get("todos")
        return PlanSet(key, at, steps_from(todos)[0]) if isinstance(todos, list) else None
    listed = [task] if task else field(result, "tasks", list[Any]())
    tasks = [_only(each, "id", *_TASK_KEYS, *_EDGES) for each in listed if isinstance(each, dict)]
    is_whole = name == "TaskList" and isinstance(result, dict) and "tasks" in result
    return TasksListed(key, at, tasks, is_whole) if name and (tasks or is_whole) else None


def _update(
    given: dict[str, Any], result: object, text: str, key: str, at: float, member: str | None
) -> TaskChanged | None:
    if field(result, "success", False):
        task_id = field(result, "taskId", "") or str(given.get("id", ""))
        updated: list[object] = field(result, "updatedFields", [*given])
    elif not isinstance(result, dict) and (found := _UPDATED.match(text)):
        task_id, updated = found[1], [*found[2].split(", ")]
    else:
        return None
    fields = _only(given, *(each for each in (*_TASK_KEYS, *_EDGES) if each in updated))
    if status := field(field(result, "statusChange", dict[str, Any]()), "to", ""):
        fields["status"] = status
    if "deleted" in updated or fields.get("status") == "deleted":
        return TaskChanged(key, at, task_id, {}, is_deleted=True)
    # A teammate that starts a task becomes its owner without asking.
    if "owner" in updated and member:
        fields.setdefault("owner", member)
    return TaskChanged(key, at, task_id, fields) if fields else None


def _tool_of(result: object) -> str:
    """For a result whose call was not read. Other tools' results have a `task` or `tasks` too."""
    if not isinstance(result, dict):
        return ""
    if "newTodos" in result:
        return "TodoWrite"
    if "updatedFields" in result and "taskId" in result:
        return "TaskUpdate"
    task = field(result, "task", dict[str, Any]())
    return "TaskCreate" if "subject" in task and "status" not in task else ""


def _text_of(block: object) -> str:
    parts: list[object] = field(block, "content", [])
    return field(parts[0], "text", "") if parts else field(block, "content", "")


def _only(record: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: record[key] for key in keys if record.get(key) is not None}
