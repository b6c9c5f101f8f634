"""Between a task file's bytes and a task, with a plain reason for each refusal."""

import json
from functools import cache
from typing import Any, NoReturn

from taskpanel.errors import Unreadable
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.reading import task_from

MAX_NESTING = 64

_TOO_DEEP = f"nested more than {MAX_NESTING} deep"


def _refuse_number(spelling: str) -> NoReturn:
    raise ValueError(f"{spelling[:20]} is not a number that JSON allows")


def _finite(spelling: str) -> float:
    number = float(spelling)
    return number if abs(number) != float("inf") else _refuse_number(spelling)


@cache
def _strict_decoder() -> json.JSONDecoder:
    """Made once: a new one for each file adds half to the time that parsing takes."""
    return json.JSONDecoder(parse_constant=_refuse_number, parse_float=_finite)


def _too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        inner: list[object] = []
        for item in level:
            if isinstance(item, dict | list):
                inner.extend(item.values() if isinstance(item, dict) else item)
        level = inner
    return any(isinstance(item, dict | list) for item in level)


def parse_json(data: bytes) -> Any:
    """Any JSON value. Given bytes, `json` takes a BOM, UTF-16 and half an emoji by itself."""
    try:
        value = json.loads(data, cls=_strict_decoder)  # type: ignore[arg-type]
    except RecursionError:
        raise Unreadable(_TOO_DEEP) from None
    except UnicodeDecodeError:
        raise Unreadable("not UTF-8 or UTF-16 text") from None
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise Unreadable("the file is empty") from None
        raise Unreadable(f"invalid JSON at line {error.lineno} ({error.msg})") from None
    except ValueError as error:
        raise Unreadable(f"invalid JSON ({error})") from None
    if data.count(b"[") + data.count(b"{") > MAX_NESTING and _too_deep(value):
        raise Unreadable(_TOO_DEEP)
    return value


def decode(data: bytes) -> PlainTask:
    return task_from(parse_json(data))


def encode(task: PlainTask) -> bytes:
    """The bytes that the agent would write. Half an emoji stays an escape, as in JavaScript."""
    text = json.dumps(task.to_dict(), ensure_ascii=False, indent=2, allow_nan=False)
    return text.encode("utf-8", "backslashreplace")
