"""Defines the pages of history: past runs, one run's timeline, and one of its tasks."""

import asyncio
from collections.abc import Sequence
from functools import partial
from math import inf
from pathlib import Path

from taskpanel.errors import TaskpanelError
from taskpanel.history.archive import History
from taskpanel.history.importing import catch_up
from taskpanel.history.model import RecordedTask, Run
from taskpanel.layout.chrome import place_of, shown_title
from taskpanel.layout.details import fact_lines, section, work_lines
from taskpanel.layout.line import Line, cells, clipped, fitted, gap, indented, span, spread, wrapped
from taskpanel.layout.rows import RowContext, failure_mark
from taskpanel.layout.styles import ACCENT, FAINT, GOOD, STRONG, WARNING
from taskpanel.operations.edits.recording import origin_of, restore_run
from taskpanel.settings.keys import Need, Scope
from taskpanel.store.view import View
from taskpanel.tasks.plain import PlainTask
from taskpanel.text import local_time, restore_summary
from taskpanel.ui.menu import Menu, Question, Sheet
from taskpanel.ui.panel import Panel
from taskpanel.ui.review_pages import DiffPage
from taskpanel.work.changes import read_changes

RUNS_SHOWN = 200
_TRACK_FROM_WIDTH = 54
_YEAR_FROM_WIDTH = 56
_DAY_SECONDS = 86400
_PROGRESS_SECONDS = 0.5


def _first_selected(runs: list[Run], view: View) -> int:
    """Returns the index of the run in which the shown list lost tasks, or else of its newest."""
    known, departure = view.choice.list, view.snapshot.departure
    path = origin_of(known, restorable=True).path if known else None
    own = [at for at, run in enumerate(runs) if run.origin.path == path]
    if departure and departure.kind == "lost":
        own.sort(key=lambda at: runs[at].outcome != "unfinished")
    return own[0] if own else 0


class _HistoryPage(Sheet):
    """A page about a past run, which can be restored, and whose changes can be shown."""

    scope = Scope.HISTORY

    def selected(self) -> tuple[Run, PlainTask | None]:
        """Returns the selected run, and the selected task if there is one."""
        raise NotImplementedError

    @property
    def history(self) -> History:
        assert self.panel.history
        return self.panel.history

    def why_unmet(self, need: Need) -> str | None:
        if need is not Need.RESTORABLE:
            return super().why_unmet(Need.ROW if need is Need.WORK else need)
        if self.panel.settings.read_only:
            return "This panel is read-only"
        is_restorable = self.selected()[0].origin.restorable
        return None if is_restorable else "That run is of a plan that taskpanel only reads"

    async def do_restore(self) -> None:
        panel, (run, _) = self.panel, self.selected()

        def restore() -> None:
            while isinstance(panel.app.screen, _HistoryPage):
                panel.app.pop_screen()
            panel.attempt(
                lambda: restore_run(run.id, panel.settings, panel.history),
                lambda result: panel.say(restore_summary(*result)),
            )

        options = [("y", "put its missing tasks back", restore), ("n", "leave it", lambda: None)]
        heading = f"Restore run {run.id} to {run.origin.title}?"
        await self.app.push_screen(Question(panel, heading, options))

    async def do_diff(self) -> None:
        panel, (run, task) = self.panel, self.selected()
        work = partial(self.history.evidence_of, run.id, task.id if task else None)
        title = task.subject if task else f"run {run.id}"
        page = DiffPage(panel, title, lambda: read_changes(work(), panel.settings))
        await self.app.push_screen(page)


class RunsPage(_HistoryPage, Menu[Run]):
    """Lists past runs. It shows what history has at once, and more as transcripts are imported."""

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, "History", ["open", "diff", "restore"])
        self._has_moved = False

    def on_mount(self) -> None:
        self.app.run_worker(self._load())

    def selected(self) -> tuple[Run, None]:
        return self.chosen, None

    def row(self, item: Run, width: int) -> Line:
        run, origin, glyphs = item, item.origin, self.glyphs
        marks = {"completed": span(glyphs.done, GOOD), "open": span(glyphs.running, ACCENT)}
        number = str(run.id).ljust(len(str(max(each.id for each in self.items))))
        left = marks.get(run.outcome, span("!", WARNING)) + span(f" {number} ", FAINT)
        place = place_of(origin.title, origin.project, origin.branch, glyphs)
        left += span(shown_title(origin.title, origin.project))
        left += span(place and f"  {place}", FAINT)
        pattern = "%Y-%m-%d %H:%M" if width >= _YEAR_FROM_WIDTH else "%m-%d %H:%M"
        right = span(f"{run.done}/{run.total}") + gap(1)
        right += span(local_time(run.last_seen, pattern), FAINT)
        return spread(left, right, width, glyphs.ellipsis)

    def move(self, step: int) -> None:
        self._has_moved = True
        super().move(step)

    async def do_open(self) -> None:
        self._has_moved = True
        await self.app.push_screen(TimelinePage(self.panel, self.chosen))

    async def _load(self) -> None:
        panel = self.panel

        def note(read: int, total: int) -> None:
            self.heading = f"History, reading transcripts: {100 * read // max(total, 1)}%"

        def should_stop() -> bool:
            return not (self.is_running and panel.app.is_running)

        showing = panel.app.set_interval(_PROGRESS_SECONDS, panel.repaint)
        try:
            await self._fill()
            # A first import of everything can be long, so the last day is shown before the rest.
            for since in (self.history.clock.wall() - _DAY_SECONDS, -inf):
                read = partial(catch_up, self.history, panel.settings, note, should_stop)
                if not should_stop() and await asyncio.to_thread(read, since=since):
                    await self._fill()
        except TaskpanelError as error:
            panel.complain(error)
        finally:
            showing.stop()
        self.heading = "History" if self.items else "History is empty"
        panel.repaint()

    async def _fill(self) -> None:
        runs = await asyncio.to_thread(self.history.runs, RUNS_SHOWN)
        start = _first_selected(runs, self.panel.view)
        if self.items and self._has_moved:
            start = next((at for at, run in enumerate(runs) if run.id == self.chosen.id), start)
        self.items, self.scroller.cursor = runs, start
        self.panel.repaint()


class TimelinePage(_HistoryPage, Menu[RecordedTask]):
    def __init__(self, panel: Panel, run: Run) -> None:
        title = shown_title(run.origin.title, run.origin.project)
        heading = f"Run {run.id}, {run.done}/{run.total} {run.outcome}: {title}"
        super().__init__(panel, heading, ["open", "diff", "restore"])
        self._run, self._timeline = run, Timeline([])

    def on_mount(self) -> None:
        self.panel.attempt(lambda: self.history.tasks(self._run.id), self._fill)

    def selected(self) -> tuple[Run, PlainTask | None]:
        return self._run, self.chosen.task if self.items else None

    def row(self, item: RecordedTask, width: int) -> Line:
        return self._timeline.line(item, width, self.panel.context)

    async def do_open(self) -> None:
        await self.app.push_screen(PastTaskPage(self.panel, self._run, self.chosen))

    def _fill(self, tasks: Sequence[RecordedTask]) -> None:
        self._timeline = Timeline(tasks)
        self.items = self._timeline.tasks


class PastTaskPage(_HistoryPage):
    def __init__(self, panel: Panel, run: Run, past: RecordedTask) -> None:
        super().__init__(panel, f"Run {run.id}, task {past.task.id}", ["diff"])
        self._run, self._past = run, past

    def selected(self) -> tuple[Run, PlainTask]:
        return self._run, self._past.task

    def lines(self, width: int) -> list[Line]:
        return past_task_lines(self._past, self._run.origin.project, width, self.panel.context)


class Timeline:
    """The rows of a past run: the timed tasks in the order in which they started, then the rest."""

    def __init__(self, tasks: Sequence[RecordedTask]) -> None:
        self.tasks = sorted(tasks, key=lambda each: each.spans[0][0] if each.spans else inf)
        moments = [moment for each in tasks for pair in each.spans for moment in pair]
        self._start, self._end = min(moments, default=0.0), max(moments, default=0.0)
        owners = {each.task.owner for each in tasks if each.task.owner}
        self._owner_cells = max((cells(span(f"@{owner}")) for owner in owners), default=0)
        self._id_cells = max((len(each.task.id) for each in tasks), default=0)

    def line(self, past: RecordedTask, width: int, context: RowContext) -> Line:
        glyphs = context.glyphs
        task, aside = past.task, "deleted" if past.deleted else past.task.other_status
        mark = span(glyphs.of_status(task.status), GOOD if task.is_completed else WARNING)
        left = (span("-", FAINT) if aside else mark) + gap(1)
        left += fitted(span(task.id, FAINT), min(self._id_cells, width // 5)) + gap(1)
        left += span(f"{aside}: " if aside else "", FAINT) + span(task.subject)
        failure = clipped(failure_mark(past.evidence.failing, glyphs), width // 3, glyphs.ellipsis)
        owner = span(f"@{task.owner}", context.color_of(task.owner)) if task.owner else ()
        right = failure + gap(1 if failure and self._owner_cells else 0)
        right += fitted(owner, min(self._owner_cells, width // 4), glyphs.ellipsis)
        if self._end > self._start:
            right += span(past.took.rjust(4), FAINT)
            if width >= _TRACK_FROM_WIDTH:
                right += gap(1) + self._track(past, width // 3, context)
        return spread(left, right, width, glyphs.ellipsis)

    def _track(self, past: RecordedTask, width: int, context: RowContext) -> Line:
        scale = width / (self._end - self._start)
        track = [" "] * width
        for began, ended in past.spans:
            first = min(int((began - self._start) * scale), width - 1)
            for cell in range(first, max(round((ended - self._start) * scale), first + 1)):
                track[cell] = context.glyphs.filled
        owner = past.task.owner
        return span("".join(track), context.color_of(owner) if owner else ACCENT)


def past_task_lines(
    past: RecordedTask, project: Path | None, width: int, context: RowContext
) -> list[Line]:
    """Draws all that history has of one task."""
    task = past.task
    facts = (
        ("Owner", task.owner or ""),
        ("Started", local_time(past.spans[0][0]) if past.spans else ""),
        ("Took", past.took),
        ("Was", "\n".join(past.former_subjects)),
    )
    lines = indented(wrapped(task.subject, width - 2, STRONG))
    lines += fact_lines([("Status", past.status_words)], width, context)
    description = section("Description", task.description, width, context.glyphs)
    lines += work_lines(past.evidence._replace(project=project), description, facts, width, context)
    return [clipped(line, width) for line in lines]
