"""Sums up work records as evidence: the edits, checks and commits of a task, turn or session."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from taskpanel.agents.events import Tokens, Transcript
from taskpanel.work import records
from taskpanel.work.records import Checked, Edited, Selection, Tests, WorkRecord
from taskpanel.work.review import GitState

# No more results of one kind are kept, so that a record costs the same in a session of any length.
_MOST_RESULTS = 30

Verdict = Literal["failed", "passed", "unclear", "none"]
TimeSpan = tuple[float, float]
"""A time range, which excludes its start and includes its end."""


class WorkSource(NamedTuple):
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
    """The verdict. It is "none" for unchecked changes, and None with no change and no result."""
    added: int = 0
    removed: int = 0
    files: tuple[str, ...] = ()
    commits: tuple[str, ...] = ()
    pull_request: str | None = None
    waited: float = 0.0
    """The seconds during which the agent was between turns, or waited for the user."""
    checks: tuple[Checked, ...] = ()
    """The runs whose results are still valid, or else outdated passes. The first sets `check`."""
    failing: tuple[str, ...] = ()
    """The names of its failed checks, if `check` is "failed" and they were not fixed later."""
    changed: tuple[str, ...] = ()
    """The files that have changed since the first of `checks`."""
    tests: Tests | None = None
    """The counts that the deciding runs printed."""
    newly_skipped: int = 0
    """The rise in skipped tests, if a failed check passed later only with more tests skipped."""
    fewer_tests: int = 0
    """The drop in the number of tests, if a failed check passed later with fewer tests."""
    judged_at: float = -inf
    """The time of the last record that affects `check`."""
    passed_later: bool = False
    """Whether the session went on to pass, or to fix the failures of this part of it."""
    replies: Mapping[str, Tokens] = MappingProxyType({})
    """The tokens of each reply by its id, so that a total can count each once."""
    is_shared: bool = False
    """Whether some of it also counts for another task that was in progress at the time."""
    sources: Sequence[WorkSource] = ()
    project: Path | None = None
    message: str = ""
    """Private: the last message of the turn in which the work ended. History has none."""
    has_calls: bool = True
    """Whether the agent used any tool for it, other than to keep its list."""
    git: GitState | None = None
    """Only a whole session has this, and history never does."""

    @property
    def failures(self) -> tuple[Checked, ...]:
        """The failed runs that no later run has fixed, even if files have changed since."""
        return () if self.passed_later else tuple(e for e in self.checks if e.result == "failed")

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
            "tests": self.tests._asdict() if self.tests else None,
            "passedLater": self.passed_later,
            "added": self.added,
            "removed": self.removed,
            "commits": list(self.commits),
            "waited": round(self.waited, 3),
        }


class _Failure(NamedTuple):
    run: Checked
    changes: int
    """How many file changes had been recorded when the run failed."""
    newly_skipped: int = 0


class Judge:
    """Computes a verdict from work records, which must be added once each and in order.

    A failure stays valid until a run of at least the same checks passes. A pass stays valid until a
    file changes. So does an unclear run, unless a later run of its tool gives a result first.
    """

    def __init__(self, given: Iterable[WorkRecord] = ()) -> None:
        self._failures: dict[tuple[str, tuple[str, ...]], _Failure] = {}
        """The unfixed failures by command key and tools, as one command can run several tools."""
        self._passes: list[Checked] = []
        self._unclear: list[Checked] = []
        self._outdated: list[Checked] = []
        """The passes that the latest changes have outdated."""
        self._changes = self._changes_at_pass = self._fewer_tests = 0
        self._changed: dict[str, int] = {}
        """For each file, the value of `_changes` at its last change. The latest comes last."""
        self._counts: dict[str, Tests] = {}
        """The test counts of each command's last accepted pass, by the command's key."""
        self._fixed_at: dict[tuple[str, tuple[str, ...]], float] = {}
        self._judged_at = self._passed_at = -inf
        self._needs_check = self._is_uncommitted = self._is_stashed = False
        self._files: dict[str, None] = {}
        self._added = self._removed = 0
        self._commits: dict[str, str] = {}
        self._pull_request: str | None = None
        for record in given:
            self.add(record)

    def add(self, record: WorkRecord) -> None:
        match record:
            # While the work is stashed, a check says nothing of it.
            case Checked() if not self._is_stashed:
                self._add_run(record)
            case Edited():
                self._add_edit(record)
            case records.GitRan(action="commit"):
                self._is_uncommitted = False
            case records.GitRan(action="stash"):
                self._is_stashed = True
            case records.GitRan(action="unstash") if self._is_stashed:
                self._is_stashed = False
            case records.GitRan() if record.action == "unstash" or self._is_uncommitted:
                self._change(record.at)
            case records.Committed():
                if record.is_amend and self._commits and record.hash[:7] not in self._commits:
                    self._commits.popitem()
                self._commits.setdefault(record.hash[:7], record.hash)
            case records.Linked():
                self._pull_request = record.url

    def evidence(self) -> Evidence:
        changes = self._changes + self._is_stashed
        failures = sorted(self._failures.values(), key=lambda each: -each.changes)
        loud = [each.run for each in failures if each.changes == changes and not each.newly_skipped]
        passes = sorted(self._passes, key=_strength, reverse=True)
        checks = (*(each.run for each in failures), *self._unclear, *(passes or self._outdated))
        verdict: Verdict | None = "none" if self._needs_check or checks else None
        tests, since = None, changes if self._unclear else self._changes_at_pass
        if failures:
            verdict = "failed" if loud else "unclear"
            tests, since = failures[0].run.tests, failures[0].changes
        elif self._unclear:
            verdict = "unclear"
        elif passes and not self._is_stashed:
            verdict, tests = "passed", _passed_tests(passes) if passes[0].tests else None
        return Evidence(
            check=verdict,
            added=self._added,
            removed=self._removed,
            files=tuple(self._files),
            commits=tuple(self._commits.values()),
            pull_request=self._pull_request,
            checks=checks,
            failing=tuple(dict.fromkeys(each.name for each in loud)),
            changed=tuple(path for path, n in self._changed.items() if n > since) if checks else (),
            tests=tests,
            newly_skipped=failures[0].newly_skipped if failures and not loud else 0,
            fewer_tests=self._fewer_tests if verdict == "passed" else 0,
            judged_at=self._judged_at,
        )

    def outcome(self, evidence: Evidence) -> Evidence:
        """Returns a task's or a turn's `evidence`, updated with any later pass in the session."""
        if evidence.check in (None, "passed"):
            return evidence
        failures = evidence.failures
        left = [e for e in failures if self._fixed_at.get((e.key, e.tools), -inf) <= e.at]
        if self._passed_at > evidence.judged_at or (failures and not left):
            return evidence._replace(passed_later=True, failing=())
        names = {each.name for each in left}
        return evidence._replace(failing=tuple(e for e in evidence.failing if e in names))

    def _add_run(self, run: Checked) -> None:
        if run.is_outdated and any(each.covers(run) for each in self._passes):
            return
        if run.result == "fixed":
            covered = [each.run for each in self._failures.values() if run.covers(each.run)]
            if not covered:
                return
            run = run._replace(name=covered[0].name, result="passed", is_test=covered[0].is_test)
        if run.selection is None:
            # In format 3, the newest run of each command stood, whatever its result.
            self._failures.pop((run.key, ()), None)
        self._judged_at = run.at
        self._unclear = [
            each
            for each in self._unclear[-_MOST_RESULTS:]
            if not (run.key == each.key or run.has_tool_of(each) or not each.key)
        ]
        if run.result == "unclear":
            self._unclear.append(run)
        elif run.result == "failed":
            self._add_failure(run)
        else:
            self._add_pass(run)

    def _add_failure(self, run: Checked) -> None:
        self._passes = [each for each in self._passes if each.key != run.key]
        if len(self._failures) >= _MOST_RESULTS and run.selection:
            # Many narrow failures are kept as one of their whole folder.
            folder, suites = run.selection.folder, run.selection.suites
            selection = Selection(folder, (folder,), suites=suites)
            run = run._replace(key=f"{folder}{suites}", selection=selection, is_false_start=False)
        earlier = self._failures.pop((run.key, run.tools), None)
        # A run that is refused must not make it easier to end the real failure before it.
        if earlier and not earlier.run.is_false_start:
            run = run._replace(is_false_start=False)
        self._failures[run.key, run.tools] = _Failure(run, self._changes - run.is_outdated)

    def _add_pass(self, run: Checked) -> None:
        is_believed = True
        for key, failure in list(self._failures.items()):
            failed = failure.run
            if not (run.covers(failed) or (failed.is_false_start and run.has_tool_of(failed))):
                continue
            # Counts can be compared only between runs of the same tests.
            before = failed.tests if failed.selection == run.selection else None
            before = before or self._counts.get(run.key)
            if failed.is_test and run.tests and before:
                skipped = run.tests.skipped - before.skipped
                if skipped > 0 and run.tests.passed < before.passed + before.failed:
                    self._failures[key] = failure._replace(newly_skipped=skipped)
                    is_believed = False
                    continue
                self._fewer_tests = max(sum(before) - sum(run.tests), self._fewer_tests)
            del self._failures[key]
            self._fixed_at[key] = run.at
        if run.tests and is_believed:
            self._counts[run.key] = run.tests
        self._passes = [*(e for e in self._passes[-_MOST_RESULTS:] if not run.covers(e)), run]
        self._changes_at_pass = self._changes
        if not (self._failures or self._unclear):
            self._passed_at = run.at

    def _add_edit(self, edit: Edited) -> None:
        if edit.writes == "output" and edit.path not in self._files:
            return
        if edit.is_own:
            self._files |= {edit.path: None} if edit.path else {}
            self._added += edit.added
            self._removed += edit.removed
        if not edit.needs_check:
            return
        self._needs_check |= edit.is_own
        self._is_uncommitted |= edit.is_own
        # New work on top of a stash is what later checks are about.
        self._is_stashed &= not edit.is_own
        self._change(edit.at, edit.path, edit.id if edit.writes != "edit" else "")
        if edit.writes == "output":
            # A check that rewrites the session's own file has passed something else.
            self._unclear += [each._replace(result="unclear") for each in self._passes]
            self._passes = []

    def _change(self, at: float, path: str = "", call: str = "") -> None:
        """Records a file change, which outdates all results except those of the call `call`."""

        def has_seen(run: Checked) -> bool:
            return bool(call) and run.id.rpartition("#")[0] == call

        self._changes += 1
        self._judged_at = at
        if path:
            self._changed.pop(path, None)
            self._changed[path] = self._changes
        if self._passes:
            self._outdated = sorted(self._passes, key=_strength, reverse=True)
            self._passes = list(filter(has_seen, self._passes))
        if self._passes:
            self._changes_at_pass = self._changes
        else:
            self._fewer_tests = 0
        self._unclear = list(filter(has_seen, self._unclear))
        for key, failure in list(self._failures.items()):
            if has_seen(failure.run):
                self._failures[key] = failure._replace(changes=self._changes)
            elif failure.run.selection is None:
                # A row of format 3 does not say what would cover it, and an edit ended it then.
                del self._failures[key]


def evidence_of(given: Iterable[WorkRecord]) -> Evidence:
    return Judge(given).evidence()


def _strength(run: Checked) -> tuple[bool, bool, bool]:
    """A sort key for passes, by how much each proves."""
    return run.is_test, bool(run.selection and run.selection.is_whole), bool(run.tests)


def _passed_tests(passes: Sequence[Checked]) -> Tests | None:
    """Adds up the tests of different runners. Two runs of one may overlap, so the larger counts."""
    counts = sorted((run.tests, run.tools[:1]) for run in passes if run.tests)
    return Tests.total({tool: tests for tests, tool in counts}.values())
