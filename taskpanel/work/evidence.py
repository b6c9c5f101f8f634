"""Sums up work records as evidence: the edits, checks and commits of a task, turn or session."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from taskpanel.agents.events import Tokens, Transcript
from taskpanel.work.records import Checked, Committed, Edited, Linked, WorkRecord

Verdict = Literal["failed", "passed", "unclear", "none"]
TimeSpan = tuple[float, float]
"""A time range, which excludes its start and includes its end."""


class Source(NamedTuple):
    """A transcript, and the time ranges in it that hold a piece of work."""

    kind: str
    home: Path | None
    """The tool's home. It is None if the transcript was last read by an earlier release."""
    transcript_key: str
    spans: Sequence[TimeSpan] = ((-inf, inf),)
    transcript: Transcript | None = None
    """History has only the key, by which the transcript must be found again."""


class Evidence(NamedTuple):
    """The edits, check results, commits and tokens of a task, a turn, a run or a session."""

    check: Verdict | None = None
    """"none" means that no check has run since the last edit. None means no edits or checks."""
    added: int = 0
    removed: int = 0
    files: tuple[str, ...] = ()
    commits: tuple[str, ...] = ()
    pull_request: str | None = None
    waited: float = 0.0
    """The seconds during which the agent was between turns, or waited for the user."""
    checks: tuple[Checked, ...] = ()
    """The newest run of each check since the last edit."""
    runs: tuple[Checked, ...] = ()
    """The newest run of each check. Failures come first, and then the latest runs."""
    failing: tuple[str, ...] = ()
    """The names of its failed checks that still fail in the session. Only these are highlighted."""
    replies: Mapping[str, Tokens] = MappingProxyType({})
    """The tokens of each reply by its id, so that a total can count each once."""
    is_shared: bool = False
    """Whether some of it also counts for another task that was in progress at the time."""
    sources: Sequence[Source] = ()
    project: Path | None = None
    message: str = ""
    """Private: the last message of the turn in which the work ended. History has none."""
    has_calls: bool = True
    """Whether the agent used any tool for it, other than to keep its list."""

    @property
    def failed(self) -> tuple[str, ...]:
        """The names of the checks that failed."""
        return _failed_names(self.checks)

    @property
    def tokens(self) -> Tokens | None:
        return Tokens(*map(sum, zip(*self.replies.values(), strict=True))) if self.replies else None

    @property
    def ended(self) -> float:
        """When the work ended. It is infinite while the work goes on, and 0 if it never began."""
        return max((source.spans[-1][1] for source in self.sources), default=0.0)

    def as_json(self) -> dict[str, Any]:
        return {
            "check": self.check,
            "added": self.added,
            "removed": self.removed,
            "commits": list(self.commits),
            "waited": round(self.waited, 3),
        }


class Judge:
    """Sums up records, which it is given once each and in the order of time."""

    def __init__(self, records: Iterable[WorkRecord] = ()) -> None:
        self._checks: dict[str, Checked] = {}
        self._runs: dict[str, Checked] = {}
        self._passed_at: dict[str, float] = {}
        self._files: dict[str, None] = {}
        self._added = self._removed = 0
        self._needs_check = False
        self._commits: list[str] = []
        self._pull_request: str | None = None
        for record in records:
            self.add(record)

    def add(self, record: WorkRecord) -> None:
        match record:
            case Checked():
                self._checks[record.key] = self._runs[record.key] = record
                if record.result == "passed":
                    self._passed_at[record.key] = record.at
            case Edited():
                self._files[record.path] = None
                self._added += record.added
                self._removed += record.removed
                if record.needs_check:
                    self._needs_check = True
                    self._checks.clear()
            case Committed():
                if record.is_amend:
                    del self._commits[-1:]
                self._commits.append(record.hash)
            case Linked():
                self._pull_request = record.url

    def evidence(self) -> Evidence:
        checks = tuple(self._checks.values())
        return Evidence(
            check=_verdict(checks, self._needs_check),
            added=self._added,
            removed=self._removed,
            files=tuple(self._files),
            commits=tuple(dict.fromkeys(self._commits)),
            pull_request=self._pull_request,
            checks=checks,
            runs=tuple(sorted(self._runs.values(), key=lambda e: (e.result != "failed", -e.at))),
            failing=_failed_names(checks),
        )

    def outcome(self, evidence: Evidence) -> Evidence:
        """Returns the evidence of a part of this session, with the failures that still stand.

        A check still fails if it has not passed since, and has failed since the last edit.
        """
        standing = (
            each
            for each in evidence.checks
            if self._passed_at.get(each.key, -inf) <= each.at
            if (last := self._checks.get(each.key)) and last.result == "failed"
        )
        return evidence._replace(failing=_failed_names(standing))


def evidence_of(records: Iterable[WorkRecord]) -> Evidence:
    return Judge(records).evidence()


def is_within(at: float, spans: Iterable[TimeSpan]) -> bool:
    return any(start < at <= end for start, end in spans)


def _verdict(checks: Iterable[Checked], has_edits: bool) -> Verdict | None:
    results = {each.result for each in checks}
    if "failed" in results:
        return "failed"
    if results:
        return "passed" if results == {"passed"} else "unclear"
    return "none" if has_edits else None


def _failed_names(checks: Iterable[Checked]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.name for each in checks if each.result == "failed"))
