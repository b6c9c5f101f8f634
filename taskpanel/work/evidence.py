"""Sums up work records as evidence: the edits, checks and commits of a task, turn or session."""

from collections.abc import Iterable, Sequence
from math import inf
from typing import Any, Literal, NamedTuple

from taskpanel.work.records import Checked, Committed, Edited, Linked, Paused, Resumed, WorkRecord

Verdict = Literal["failed", "passed", "unclear", "none"]
TimeSpan = tuple[float, float]
"""A time range, which excludes its start and includes its end."""


class Evidence(NamedTuple):
    """The edits, check results and commits that the transcripts show for a piece of work."""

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

    @property
    def failed(self) -> tuple[str, ...]:
        """The names of the checks that failed."""
        return _failed_names(self.checks)

    def as_json(self) -> dict[str, Any]:
        return {
            "check": self.check,
            "added": self.added,
            "removed": self.removed,
            "commits": list(self.commits),
            "waited": round(self.waited, 3),
        }


def evidence_of(records: Iterable[WorkRecord], spans: Sequence[TimeSpan] | None = None) -> Evidence:
    """Sums up the edits, checks and commits among the records, counting a repeated record once.

    Of the checks, it keeps the newest run of each since the last edit. With `spans`, only the
    records within those time ranges count.
    """
    ordered = in_order(records)
    checks: dict[str, Checked] = {}
    edits: list[Edited] = []
    commits: list[str] = []
    pull_request = None
    for record in ordered:
        if spans is not None and not is_within(record.at, spans):
            continue
        match record:
            case Checked():
                checks[record.key] = record
            case Edited():
                edits.append(record)
                if record.needs_check:
                    checks.clear()
            case Committed():
                commits = [*(commits[:-1] if record.is_amend else commits), record.hash]
            case Linked():
                pull_request = record.url
    return Evidence(
        check=_verdict(checks.values(), any(edit.needs_check for edit in edits)),
        added=sum(edit.added for edit in edits),
        removed=sum(edit.removed for edit in edits),
        files=tuple(dict.fromkeys(edit.path for edit in edits)),
        commits=tuple(dict.fromkeys(commits)),
        pull_request=pull_request,
        waited=_waited(ordered, [(-inf, inf)] if spans is None else spans),
        checks=tuple(checks.values()),
    )


def standing_failures(evidence: Evidence, session: Iterable[WorkRecord]) -> tuple[str, ...]:
    """Names the failed checks in `evidence` that still fail at the end of the whole `session`.

    A check still fails if it has not passed since, and has failed since the session's last edit.
    """
    if evidence.check != "failed":
        return ()
    records = in_order(session)
    failing = {each.key for each in evidence_of(records).checks if each.result == "failed"}
    last_pass = {r.key: r.at for r in records if isinstance(r, Checked) and r.result == "passed"}
    return _failed_names(
        each
        for each in evidence.checks
        if each.key in failing and last_pass.get(each.key, -inf) <= each.at
    )


def in_order(records: Iterable[WorkRecord]) -> list[WorkRecord]:
    """Sorts records by time, and keeps only the latest of those that share an id."""
    unique: dict[tuple[type, str, str], WorkRecord] = {}
    for record in records:
        key = type(record), record.id, record.path if isinstance(record, Edited) else ""
        if key not in unique or unique[key].at <= record.at:
            unique[key] = record
    return sorted(unique.values(), key=lambda record: record.at)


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


def _waited(records: Sequence[WorkRecord], spans: Sequence[TimeSpan]) -> float:
    """Returns the seconds within these time ranges in which the agent was paused.

    A pause that has not ended counts only in a range with a finite end.
    """
    pauses: list[TimeSpan] = []
    since = None
    for record in records:
        if isinstance(record, Paused) and since is None:
            since = record.at
        elif isinstance(record, Resumed) and since is not None:
            pauses.append((since, record.at))
            since = None
    if since is not None:
        pauses.append((since, inf))
    overlaps = (min(p[1], s[1]) - max(p[0], s[0]) for p in pauses for s in spans)
    return sum((seconds for seconds in overlaps if 0 < seconds < inf), 0.0)
