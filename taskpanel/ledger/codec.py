"""Converts between a task and the bytes of its file."""

import json
from collections.abc import Callable
from functools import cache

from taskpanel.system.records import parse_json
from taskpanel.tasks.plain import PlainTask, Status
from taskpanel.tasks.reading import task_from


def decode(data: bytes) -> PlainTask:
    return task_from(parse_json(data))


@cache
def quick_decoder() -> Callable[[bytes], PlainTask]:
    """Return a `decode` that is several times as quick for the usual file, but is slow to load."""
    import msgspec

    class Usual(msgspec.Struct, kw_only=True, rename="camel", forbid_unknown_fields=True):
        """These are the first fields of `PlainTask`, in its order."""

        id: str
        subject: str
        description: str = ""
        active_form: str | None = None
        owner: str | None = None
        status: Status
        blocks: tuple[str, ...] = ()
        blocked_by: tuple[str, ...] = ()

    parse = msgspec.json.Decoder(Usual).decode

    def decode_quickly(data: bytes) -> PlainTask:
        try:
            return PlainTask(*msgspec.structs.astuple(parse(data)))
        except (msgspec.DecodeError, ValueError):
            return decode(data)

    return decode_quickly


def encode(task: PlainTask) -> bytes:
    """Return the bytes that the agent would write.

    Half an emoji stays an escape, as it does in JavaScript.
    """
    text = json.dumps(task.to_dict(), ensure_ascii=False, indent=2, allow_nan=False)
    return text.encode("utf-8", "backslashreplace")
