"""A thread's plan, followed in its rollout."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import inf
from pathlib import Path

from taskpanel.agents.logs import LogLine, LogTail, Unseen
from taskpanel.agents.plans import Plan, PlanSource, current_run
from taskpanel.errors import Unreadable
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.codex.lines import time_of
from taskpanel.vendors.codex.rollouts import Header, find_rollout, read_header
from taskpanel.vendors.codex.updates import TOOL_NAME, Update, is_plan_call, outcome_at

COMPUTED_PLAN = "Codex computed its latest plan in a script, so it cannot be read"
# A run's earlier plans only give its steps their ids and ages.
RUN_GAP_BYTES = 64 * 2**20
MAX_FORKS = 8


class _Retracted(Exception):
    """A call that was shown ahead of its answer has failed."""


class _Search:
    """Reads a rollout's plans from its end, and keeps what it passed on the way."""

    def __init__(self, home: Path, reach: int | None, until: float = inf, forks: int = 0) -> None:
        self._home, self._reach, self._until, self._forks = home, reach, until, forks
        self.updates: list[Update] = []
        self.unanswered: dict[int, int] = {}

    def run(self, path: Path, header: Header, unseen: Unseen) -> list[Update]:
        """The latest run's updates, oldest first, with any after it that cannot be read."""
        count = len(current_run(self._plans(path, header, unseen)))
        readable = [index for index, each in enumerate(self.updates) if each.steps is not None]
        return self.updates[: readable[count - 1] + 1 if count else None][::-1]

    def _plans(self, path: Path, header: Header, unseen: Unseen) -> Iterator[Plan]:
        for update in self._newest_first(path, header, unseen):
            self.updates.append(update)
            if update.steps is not None:
                yield Plan(update.steps, 0.0)

    def _newest_first(self, path: Path, header: Header, unseen: Unseen) -> Iterator[Update]:
        for line in filter(
            is_plan_call, unseen.newest_first(TOOL_NAME, self._reach, RUN_GAP_BYTES)
        ):
            if _is_leads(line, header):
                return
            if (time_of(line) or 0) <= self._until:
                updates, is_final = outcome_at(path, line.start)
                if not is_final and not self.updates:
                    self.unanswered[line.start] = len(updates)
                yield from reversed(updates)
        if not header.repeats_parent and self._forks < MAX_FORKS:
            yield from reversed(inherited(self._home, header, self._reach, self._forks + 1))


def _is_leads(line: LogLine, header: Header) -> bool:
    """Whether it is of the copy with which a subagent's rollout begins."""
    ordinal = line.record().get("ordinal") if header.own_ordinal else None
    return isinstance(ordinal, int) and ordinal < header.own_ordinal


def inherited(home: Path, fork: Header, reach: int | None = None, forks: int = 0) -> list[Update]:
    """The run that a fork's parent was in when they parted, oldest first."""
    path = find_rollout(home, fork.forked_from) if fork.forked_from and not fork.lead else None
    with suppress(FileNotFoundError, Unreadable):
        if path and (header := read_header(path)):
            search = _Search(home, reach, fork.started, forks)
            return LogTail(path).read(lambda unseen: search.run(path, header, unseen))
    return []


class RolloutPlan(PlanSource):
    def __init__(self, home: Path, ref: ListRef, reach: int | None = None) -> None:
        super().__init__(ref.path)
        self._home, self._thread, self._reach = home, ref.name, reach
        self._log = LogTail(ref.path)
        self._header: Header | None = None
        self._unanswered: dict[int, int] = {}
        """For each call whose answer is still to come, how many of its updates were taken."""

    def concerns(self, name: str) -> bool:
        return name == self.path.name or name.endswith(f"{self._thread}.jsonl")

    def new_plans(self) -> Sequence[Plan]:
        if not self.path.exists():
            # Its name could only be guessed before the first prompt, or it has been archived.
            self.path = self._log.path = find_rollout(self._home, self._thread) or self.path
        try:
            return self._log.read(self._take_lines)
        except _Retracted:
            self._log = LogTail(self.path)
            return self.new_plans()
        except FileNotFoundError:
            self.outdated = None
            raise

    def _take_lines(self, unseen: Unseen) -> list[Plan]:
        plans = []
        if unseen.restarted or not self._header:
            self.problems.clear()
            self._header = read_header(self.path)
            search, self.outdated = _Search(self._home, self._reach), None
            updates = search.run(self.path, self._header, unseen) if self._header else []
            self._unanswered = search.unanswered
            plans = [Plan((), unseen.written)] if self.tasks else []
        else:
            updates = self._appended(unseen, self._header)
        for update in updates:
            self.problems.clear()
            self.outdated = COMPUTED_PLAN if update.steps is None else None
            if update.steps is not None:
                plans.append(Plan(update.steps, update.at or unseen.written))
        return plans

    def _appended(self, unseen: Unseen, header: Header) -> list[Update]:
        lines = filter(is_plan_call, unseen.newest_first(TOOL_NAME))
        new = {line.start: 0 for line in lines if not _is_leads(line, header)}
        found: list[Update] = []
        calls, self._unanswered = self._unanswered | new, {}
        for offset, taken in sorted(calls.items()):
            updates, is_final = outcome_at(self.path, offset)
            if len(updates) < taken and is_final:
                raise _Retracted
            if updates[taken:]:
                # What an earlier script may still do cannot be placed after this.
                self._unanswered.clear()
            if not is_final:
                self._unanswered[offset] = len(updates)
            found += updates[taken:]
        return found
