"""Converts between a task and the bytes of its file."""

import json

from taskpanel.system.records import parse_json
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.reading import task_from


def decode(data: bytes) -> PlainTask:
    return task_from(parse_json(data))


def encode(task: PlainTask) -> bytes:
    """Return the bytes that the agent would write.

    Half an emoji stays an escape, as it does in JavaScript.
    """
    text = json.dumps(task.to_dict(), ensure_ascii=False, indent=2, allow_nan=False)
    return text.encode("utf-8", "backslashreplace")
