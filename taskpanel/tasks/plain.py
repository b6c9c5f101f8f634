"""Defines the task that the rest of the package uses, and the order of its ids.

It is a plain tuple, because importing pydantic would triple a short command's time.
"""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, get_args

Status = Literal["pending", "in_progress", "completed"]
STATUSES = get_args(Status)
OTHER_STATUS = "otherStatus"
CANCELLED = "cancelled"
_DIGITS = re.compile("[0-9]+")


class PlainTask(NamedTuple):
    id: str
    subject: str
    description: str = ""
    active_form: str | None = None
    owner: str | None = None
    status: Status = "pending"
    blocks: tuple[str, ...] = ()
    blocked_by: tuple[str, ...] = ()
    metadata: dict[str, Any] | None = None
    extra: Mapping[str, Any] = MappingProxyType({})
    """This holds the keys that we do not know, which are written back unchanged."""

    @property
    def is_completed(self) -> bool:
        return self.status == "completed"

    @property
    def is_placeholder(self) -> bool:
        """True if this entry only represents a teammate. It is neither shown nor counted."""
        return bool(self.metadata and self.metadata.get("_internal"))

    @property
    def other_status(self) -> str | None:
        """The task's status if it is one that the ledger lacks, such as "cancelled", or else None.

        Such a task counts as neither done nor open.
        """
        word = self.extra.get(OTHER_STATUS)
        return word if word and isinstance(word, str) and self.status == "pending" else None

    @property
    def section(self) -> str:
        """The heading that the task stands under, if it came from a Markdown plan."""
        section = self.metadata.get("section") if self.metadata else None
        return section if isinstance(section, str) else ""

    @property
    def label(self) -> str:
        """The text to show: the active form while the task runs, and otherwise its subject."""
        if self.status == "in_progress" and self.active_form and self.active_form.strip():
            return self.active_form
        return self.subject

    def to_dict(self) -> dict[str, Any]:
        """Returns the task as a dict with the ledger's own keys, in the ledger's order."""
        record = {
            "id": self.id,
            "subject": self.subject,
            "description": self.description,
            "activeForm": self.active_form,
            "owner": self.owner,
            "status": self.status,
            "blocks": list(self.blocks),
            "blockedBy": list(self.blocked_by),
            "metadata": self.metadata,
        }
        # The agent skips a whole file over one null.
        return {**{key: value for key, value in record.items() if value is not None}, **self.extra}


def sort_key(task_id: str) -> str:
    """Returns a key for natural order: 2 comes before 10, and task_9 before task_10."""
    text = _padded(task_id) if task_id.isdigit() else _DIGITS.sub(lambda m: _padded(m[0]), task_id)
    return f"{text}\0{task_id}"


def _padded(digits: str) -> str:
    digits = digits.lstrip("0")
    return f"{len(digits):03}{digits}"
