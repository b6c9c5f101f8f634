"""A live panel for a coding agent's task list, and a safe way to write to that list.

The names in `__all__` are the whole public API. Every submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from taskpanel.errors import LockBusy, NotFound, Refused, TaskpanelError

if TYPE_CHECKING:
    from taskpanel.api import Agent, Agents, Snapshot, TaskList
    from taskpanel.tasks.model import Task

__version__ = "0.1.0"
__all__ = [
    "Agent",
    "Agents",
    "LockBusy",
    "NotFound",
    "Refused",
    "Snapshot",
    "Task",
    "TaskList",
    "TaskpanelError",
]

if not TYPE_CHECKING:
    # The rest is loaded on first use, so that `--help` and completion do not pay for pydantic.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.api"), name)
