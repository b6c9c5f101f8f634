"""The plan of `write_todos`, which only the chat holds."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from taskpanel.agents.logs import GLANCE_BYTES, LogTail, Unseen
from taskpanel.agents.plans import Plan, PlanSource, current_run
from taskpanel.system.files import Signature, read_with, signature
from taskpanel.system.records import field
from taskpanel.vendors.gemini import chat
from taskpanel.vendors.gemini.chat import Record

PLAN_MARKER = json.dumps(chat.PLAN_TOOL).encode()
_REWIND = "$rewindTo"


class TodoSource(PlanSource):
    def __init__(self, path: Path, reach: int | None = None) -> None:
        super().__init__(path)
        self._reach = reach
        self._tail = LogTail(path)
        self._signature: Signature | None = None
        self._last_call: object = None

    def new_plans(self) -> Sequence[Plan]:
        if chat.is_whole(self.path):
            plans = read_with(self._from_whole, self.path)
        elif (appended := self._tail.read(self._from_lines)) is not None:
            plans = appended
        else:
            self._tail = LogTail(self.path)
            plans = (self._tail.read(self._from_lines) or [])[-1:]
        self.problems.clear()
        return plans

    def _from_whole(self, _: int, status: os.stat_result) -> list[Plan]:
        if signature(status) == self._signature:
            return []
        calls = list(_plan_calls(reversed(chat.whole_messages(self.path))))
        self._signature = signature(status)
        unseen = list(takewhile(lambda call: _identity(call) != self._last_call, calls))
        return self._plans(unseen, afresh=len(unseen) == len(calls))

    def _from_lines(self, unseen: Unseen) -> list[Plan] | None:
        """None after a rewind, when the plan must be sought again."""
        rewinds = [
            (line.start, target)
            for line in unseen.newest_first(json.dumps(_REWIND).encode(), GLANCE_BYTES)
            if (target := field(line.record(), _REWIND, ""))
        ]
        if rewinds and not unseen.restarted:
            return None
        if unseen.restarted and unseen.end_of_lines(0):
            chat.read_header(self.path)
        undone = [range(_start_of(target, end, unseen), end) for end, target in rewinds]
        lines = unseen.newest_first(PLAN_MARKER, self._reach if unseen.restarted else None)
        kept = (line.record() for line in lines if not any(line.start in span for span in undone))
        return self._plans(_plan_calls(kept), unseen.restarted)

    def _plans(self, newest_first: Iterable[Record], afresh: bool) -> list[Plan]:
        def readable() -> Iterator[Plan]:
            for index, call in enumerate(newest_first):
                plan = chat.plan_of(call)
                if not index:
                    self._last_call = _identity(call)
                    self.outdated = None if plan else f"the newest plan is {chat.UNKNOWN_FORMAT}"
                if plan:
                    yield plan

        return current_run(readable()) or [Plan((), 0.0)] if afresh else [*readable()][::-1]


def _identity(call: Record) -> tuple[str, float]:
    return field(call, "id", ""), chat.time_of(call)


def _plan_calls(newest_first: Iterable[Record]) -> Iterator[Record]:
    """Each once, though its message is written again for every other call in it."""
    seen = set()
    for message in newest_first:
        for call in reversed([*chat.successes(message)]):
            if call.get("name") == chat.PLAN_TOOL and _identity(call) not in seen:
                seen.add(_identity(call))
                yield call


def _start_of(message: str, before: int, unseen: Unseen) -> int:
    lines = unseen.newest_first(json.dumps(message).encode())
    starts = (n.start for n in lines if n.start < before and n.record().get("id") == message)
    return next(starts, before)
