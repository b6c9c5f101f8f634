"""What got done and what is left, by project and branch."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from taskpanel.history.model import Effort, RecordedTask, total_effort
from taskpanel.history.selection import Story
from taskpanel.tasks.plain import CANCELLED


class Section(NamedTuple):
    name: str
    """The project's, or where that is unknown the list's."""
    project: Path | None
    branch: str | None
    done: list[RecordedTask]
    left: list[RecordedTask]

    @property
    def effort(self) -> Effort:
        return total_effort(each.effort for each in (*self.done, *self.left))

    @property
    def seconds(self) -> float:
        """How long any task was in progress, with overlaps counted once."""
        total, reached = 0.0, float("-inf")
        for start, end in sorted(span for each in (*self.done, *self.left) for span in each.spans):
            total += max(end - max(start, reached), 0.0)
            reached = max(reached, end)
        return total


def sections(newest_first: Iterable[Story], since: float) -> list[Section]:
    found: dict[object, Section] = {}
    for run, tasks in reversed(_each_task_once(newest_first)):
        project, branch = run.origin.project, run.origin.branch
        name = project.name or str(project) if project else run.origin.title
        section = found.setdefault((name, project, branch), Section(name, project, branch, [], []))
        for each in tasks:
            if each.deleted:
                continue
            if each.task.is_completed:
                section.done.extend([each] if _completed_at(each, run.last_seen) >= since else [])
            elif each.task.other_status != CANCELLED:
                section.left.append(each)
    wanted = (each for each in found.values() if each.done or each.left)
    return sorted(wanted, key=lambda each: (each.name.casefold(), each.branch or ""))


def _each_task_once(newest_first: Iterable[Story]) -> list[Story]:
    """A task that was left, and then carried or restored to a later run, counts there."""
    stories: list[Story] = []
    later: dict[object, tuple[list[RecordedTask], int]] = {}
    for run, tasks in newest_first:
        kept: list[RecordedTask] = []
        own: dict[object, tuple[list[RecordedTask], int]] = {}
        for each in tasks:
            key = run.origin.project or run.origin.key, each.task.subject, each.task.description
            if key in later and not each.task.is_completed:
                holder, at = later[key]
                holder[at] = holder[at]._replace(
                    spans=[*each.spans, *holder[at].spans],
                    effort=total_effort([each.effort, holder[at].effort])._replace(
                        is_shared=each.effort.is_shared or holder[at].effort.is_shared
                    ),
                )
            else:
                if not each.deleted:
                    own[key] = kept, len(kept)
                kept.append(each)
        later |= own
        stories.append(Story(run, kept))
    return stories


def _completed_at(recorded: RecordedTask, otherwise: float) -> float:
    """A later event can be a mere change of owner."""
    at = otherwise
    for event in reversed(recorded.events):
        if event.status != "completed":
            break
        at = event.at
    return at
