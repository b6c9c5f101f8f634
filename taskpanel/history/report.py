"""Sorts runs and sessions into a stand-up: what was done, what failed and what is left."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from taskpanel.history.model import RecordedTask, Run, RunDetails, Session
from taskpanel.tasks.plain import CANCELLED
from taskpanel.work.evidence import Evidence


@dataclass
class Section:
    """The work on one branch of one project."""

    name: str
    """The project's name, or the list's if the project is unknown."""
    project: Path | None
    branch: str | None
    done_by_run: dict[int, list[RecordedTask]] = field(default_factory=dict)
    failed: list[RecordedTask] = field(default_factory=list)
    """These tasks were completed, but a check that failed for them still fails."""
    left: list[RecordedTask] = field(default_factory=list)
    listed: list[Session] = field(default_factory=list)
    unlisted: list[Session] = field(default_factory=list)
    """These sessions kept no list."""
    edits_outside_tasks: list[tuple[Session, list[str]]] = field(default_factory=list)
    """These sessions kept a list, and edited these files only while no task was in progress."""

    @property
    def done(self) -> list[RecordedTask]:
        return [each for tasks in self.done_by_run.values() for each in tasks]

    @property
    def tasks(self) -> list[RecordedTask]:
        return [*self.done, *self.failed, *self.left]

    @property
    def failed_sessions(self) -> list[Session]:
        """Lists the sessions with a failed check that none of the tasks shows."""
        shown = {
            key for each in self.tasks if each.evidence.failing for key in _failed(each.evidence)
        }
        listed = [each for each in self.listed if _failed(each.evidence) - shown]
        return [*listed, *(each for each in self.unlisted if each.evidence.failing)]

    @property
    def all_evidence(self) -> list[Evidence]:
        """Lists the files, tokens and evidence of each session and each task.

        They overlap, so a total must drop repeats.
        """
        return [
            *(s.evidence for s in (*self.listed, *self.unlisted)),
            *(t.evidence for t in self.tasks),
        ]

    @property
    def commits(self) -> list[str]:
        """Lists the sessions' commits, as a task's may be amended. With no sessions, the tasks'."""
        sessions = [*self.listed, *self.unlisted]
        all_evidence = [each.evidence for each in sessions] or self.all_evidence
        return list(dict.fromkeys(c for each in all_evidence for c in each.commits))


def sections(
    runs: Iterable[RunDetails], sessions: Iterable[Session], since: float
) -> list[Section]:
    """Groups runs and sessions, both given with the newest first, by project and branch.

    Tasks that were completed before `since` are left out.
    """
    found: dict[object, Section] = {}

    def section_of(project: Path | None, branch: str | None, title: str) -> Section:
        name = project.name or str(project) if project else title
        return found.setdefault((name, project, branch), Section(name, project, branch))

    reported: dict[int, Section] = {}
    runs = list(runs)
    # A Markdown plan's own file is edited by each tick.
    files_of_runs = {run.id: {str(run.origin.path), *evidence.files} for run, _, evidence in runs}
    for run, each in _each_task_once(runs):
        section = section_of(run.origin.project, run.origin.branch, run.origin.title)
        if not each.task.is_completed:
            section.left.append(each)
        elif _completed_at(each, run.last_seen) < since:
            continue
        elif each.evidence.failing:
            section.failed.append(each)
        else:
            section.done_by_run.setdefault(run.id, []).append(each)
        reported[run.id] = section
    for session in reversed(list(sessions)):
        if own := [reported[run_id] for run_id in session.runs if run_id in reported]:
            own[-1].listed.append(session)
            covered = {path for run_id in session.runs for path in files_of_runs.get(run_id, ())}
            if files := [path for path in session.evidence.files if path not in covered]:
                own[-1].edits_outside_tasks.append((session, files))
        else:
            section_of(session.project, session.branch, session.kind).unlisted.append(session)
    wanted = (each for each in found.values() if each.tasks or each.unlisted)
    return sorted(wanted, key=lambda each: (each.name.casefold(), each.branch or ""))


def _each_task_once(newest_first: Sequence[RunDetails]) -> Iterator[tuple[Run, RecordedTask]]:
    """Yields each task once with its run, leaving out deleted and cancelled ones.

    An unfinished task that appears again in a later run counts there, with the work of both.
    """
    kept: dict[tuple[int, str], tuple[Run, RecordedTask]] = {}
    earlier: dict[object, tuple[int, str]] = {}
    for run, tasks, _ in reversed(newest_first):
        origin, own = run.origin, dict[object, tuple[int, str]]()
        for each in tasks:
            if each.deleted or each.task.other_status == CANCELLED:
                continue
            text = each.task.subject, each.task.description
            keys = [(origin.key, *text), (origin.project or origin.key, origin.branch, *text)]
            before = next((earlier[key] for key in keys if earlier.get(key) in kept), None)
            if before and not kept[before][1].task.is_completed:
                each = _continued(kept.pop(before)[1], each)
            elif before and each.is_restored and len(each.events) == 1:
                # It was done in the earlier run, and has only been put back.
                continue
            kept[run.id, each.task.id] = run, each
            own |= dict.fromkeys(keys, (run.id, each.task.id))
        earlier |= own
    return iter(kept.values())


def _continued(before: RecordedTask, after: RecordedTask) -> RecordedTask:
    old, new = before.evidence, after.evidence
    evidence = (new if new.check else old)._replace(
        added=old.added + new.added,
        removed=old.removed + new.removed,
        files=tuple(dict.fromkeys([*old.files, *new.files])),
        commits=(*old.commits, *new.commits),
        waited=old.waited + new.waited,
        replies={**old.replies, **new.replies},
        is_shared=old.is_shared or new.is_shared,
    )
    return after._replace(spans=[*before.spans, *after.spans], evidence=evidence)


def _failed(evidence: Evidence) -> set[str]:
    return {check.key for check in evidence.checks if check.result == "failed"}


def _completed_at(recorded: RecordedTask, otherwise: float) -> float:
    """Returns when the task became completed. A later change of its owner does not count."""
    at = otherwise
    for event in reversed(recorded.events):
        if event.status != "completed":
            break
        at = event.at
    return at
