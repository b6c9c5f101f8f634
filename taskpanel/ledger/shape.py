"""Tells whether the agent, which reads far more strictly than we do, would skip a file."""

import codecs
import json

from taskpanel.tasks.plain import STATUSES

_TYPES = {
    "id": str,
    "subject": str,
    "description": str,
    "status": str,
    "blocks": list,
    "blockedBy": list,
}
_OPTIONAL_TYPES = {"activeForm": str, "owner": str, "metadata": dict}
_TYPE_NAMES = {str: "text", list: "a list", dict: "an object"}


def why_agent_ignores(name: str, data: bytes) -> str | None:
    """Say why the agent would skip this file, or return None. Pass only a file we can decode."""
    if not name.endswith(".json"):
        return "its name does not end in lower-case .json"
    if data.startswith(codecs.BOM_UTF8):
        return "it begins with a byte order mark"
    try:
        record = json.loads(data.decode())
    except ValueError:
        return "it is not UTF-8"
    if missing := [key for key in _TYPES if key not in record]:
        return f"it has no {missing[0]}"
    for key, kind in (_TYPES | _OPTIONAL_TYPES).items():
        if key in record and not isinstance(record[key], kind):
            return f"its {key} is not {_TYPE_NAMES[kind]}"
    if record["status"] not in STATUSES:
        return f"its status is spelled {record['status']!r}"
    if not all(isinstance(other, str) for other in (*record["blocks"], *record["blockedBy"])):
        return "one of its dependencies is not text"
    return None
