"""Between a task file's bytes and a task, with a plain reason for each refusal."""

import json

from taskpanel.system.records import parse_json
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.reading import task_from


def decode(data: bytes) -> PlainTask:
    return task_from(parse_json(data))


def encode(task: PlainTask) -> bytes:
    """The bytes that the agent would write. Half an emoji stays an escape, as in JavaScript."""
    text = json.dumps(task.to_dict(), ensure_ascii=False, indent=2, allow_nan=False)
    return text.encode("utf-8", "backslashreplace")
