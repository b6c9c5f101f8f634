"""Defines the pydantic model of a task, which the API returns and every write is checked by."""

from copy import deepcopy
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from taskpanel.tasks.plain import PlainTask, Status
from taskpanel.tasks.reading import loosened


class Task(BaseModel):
    """An immutable task. Unknown keys are kept, and are written back unchanged."""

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
        return loosened(record) if isinstance(record, dict) else record

    def _plain(self) -> PlainTask:
        fields = (getattr(self, name) for name in PlainTask._fields[:-1])
        return PlainTask._make((*fields, self.model_extra or {}))

    @property
    def is_completed(self) -> bool:
        return self.status == "completed"

    @property
    def is_placeholder(self) -> bool:
        """True if this entry only represents a teammate. It is neither shown nor counted."""
        return self._plain().is_placeholder

    @property
    def label(self) -> str:
        """The text to show: the active form while the task runs, and otherwise its subject."""
        return self._plain().label

    def to_dict(self) -> dict[str, Any]:
        """Returns the task as a dict with the ledger's own keys, in the ledger's order."""
        return self._plain().to_dict()


def model_of(task: PlainTask) -> Task:
    """Converts `task` to the public model.

    Mutable values are copied, since other threads may share `task`.
    """
    record = task.to_dict()
    return Task.model_validate(deepcopy(record) if task.metadata or task.extra else record)
