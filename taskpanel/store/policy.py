"""Says whether the store records and resets a list, besides reading it."""

from enum import Enum, auto
from typing import NamedTuple

from taskpanel.history.archive import History


class ResetPolicy(Enum):
    NEVER = auto()
    IF_SEEN_TO_FINISH = auto()
    ALWAYS = auto()


class ListPolicy(NamedTuple):
    history: History
    reset: ResetPolicy
    reset_delay: float = 5.0
