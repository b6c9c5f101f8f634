"""One task: read loosely, written in exactly the shape that the agent accepts."""

from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

Status = Literal["pending", "in_progress", "completed"]
STATUSES = get_args(Status)

_KEYS = ("id", "subject", "description", "activeForm", "owner", "status", "blocks", "blockedBy")
_EXACT_KEYS = frozenset((*_KEYS, "metadata"))
_KEY_BY_LETTERS = {key.lower(): key for key in _EXACT_KEYS}
_STATUS_BY_LETTERS = {
    "pending": "pending",
    "open": "pending",
    "inprogress": "in_progress",
    "completed": "completed",
}


def _letters(word: str) -> str:
    return word.lower().replace("_", "").replace("-", "").replace(" ", "")


def status_named(word: str) -> str:
    """The ledger's spelling of a status, or `word` itself if it is none."""
    return _STATUS_BY_LETTERS.get(_letters(word), word)


def _respelled(record: dict[str, Any]) -> dict[str, Any]:
    """`record` with keys such as `blocked_by` or `Status` in the ledger's own spelling."""
    respelled: dict[str, Any] = {}
    for key, value in record.items():
        known = _KEY_BY_LETTERS.get(_letters(key), key)
        respelled[key if known in record or known in respelled else known] = value
    return respelled


class Task(BaseModel):
    """An immutable task. Keys that we do not know ride along and are written back."""

    model_config = ConfigDict(extra="allow", frozen=True, coerce_numbers_to_str=True)

    id: str
    subject: str
    description: str = ""
    active_form: str | None = Field(default=None, alias="activeForm")
    owner: str | None = None
    status: Status
    # Without fail_fast, a file of wrong items costs an error object for each one.
    blocks: tuple[str, ...] = Field(default=(), fail_fast=True)
    blocked_by: tuple[str, ...] = Field(default=(), alias="blockedBy", fail_fast=True)
    metadata: dict[str, Any] | None = None

    @model_validator(mode="before")
    @classmethod
    def _loosen(cls, record: Any) -> Any:
        if not isinstance(record, dict):
            return record
        if not record.keys() <= _EXACT_KEYS:
            record = _respelled(record)
        if None in record.values():
            record = {k: v for k, v in record.items() if v is not None or k not in _EXACT_KEYS}
        status = record.get("status")
        if isinstance(status, str) and status not in STATUSES:
            record = {**record, "status": status_named(status)}
        return record

    @property
    def is_completed(self) -> bool:
        return self.status == "completed"

    @property
    def is_placeholder(self) -> bool:
        """Whether this only stands for a teammate, and so is neither shown nor counted."""
        return bool(self.metadata and self.metadata.get("_internal"))

    @property
    def label(self) -> str:
        """What to call the task now: its active form while it runs, else its subject."""
        if self.status == "in_progress" and self.active_form and self.active_form.strip():
            return self.active_form
        return self.subject

    def to_dict(self) -> dict[str, Any]:
        """The task with the ledger's own keys, in the ledger's order."""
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
        present = {key: value for key, value in record.items() if value is not None}
        return present | (self.model_extra or {})
