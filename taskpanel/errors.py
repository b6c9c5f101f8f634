"""Defines the failures that a user can act on. Each message can be shown as it is."""

from collections.abc import Iterator
from contextlib import contextmanager


class TaskpanelError(Exception):
    """The base of every expected failure."""


class NotFound(TaskpanelError):
    """The task, list or run does not exist."""


class Refused(TaskpanelError):
    """The request breaks a rule of the ledger, so nothing was written."""


class LockBusy(TaskpanelError):
    """Another writer kept a lock for too long."""


class Unreadable(Exception):
    """A file exists but cannot be used. The message gives the cause."""


def cause(error: OSError) -> str:
    return error.strerror or str(error)


@contextmanager
def explained(failure: str) -> Iterator[None]:
    """Re-raises an OSError from the block as a TaskpanelError that says "`failure`: cause"."""
    try:
        yield
    except OSError as error:
        raise TaskpanelError(f"{failure}: {cause(error)}") from error
