"""What the panel says about a view: its title's tag, its notices and its empty screen."""

import math

from taskpanel.agents.model import LEDGER
from taskpanel.layout.chrome import Notice
from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line
from taskpanel.layout.styles import FAINT, GOOD
from taskpanel.layout.waiting import waiting_lines
from taskpanel.store.snapshot import Departure, Phase, ResetState
from taskpanel.store.view import View
from taskpanel.text import counted, short_path

_PROBLEMS_NAMED = 3


def tag(view: View) -> str:
    """How far the list on show can be trusted to be the one that the user means."""
    choice = view.choice
    if choice.ref is None:
        return ""
    if choice.agents_here > 1:
        return f"latest of {choice.agents_here} agents"
    return choice.doubt or ("" if choice.ref.kind == LEDGER else "todos")


def notices(view: View, now: float, dismissed: Departure | None) -> list[Notice]:
    """The most pressing first, since a small pane shows only the first."""
    snapshot = view.snapshot
    found = _about_reset(snapshot.reset, now)
    departure = snapshot.departure
    if departure and departure.kind == "lost" and departure is not dismissed:
        vanished = counted(departure.count, "unfinished task")
        found.append(Notice(f"! {vanished} vanished: h, then r restores"))
    problems = snapshot.problems
    found += [Notice(f"! {file}: {reason}") for file, reason in problems[:_PROBLEMS_NAMED]]
    if unnamed := len(problems[_PROBLEMS_NAMED:]):
        found.append(Notice(f"! {unnamed} more unreadable: see taskpanel doctor"))
    if snapshot.history_error and snapshot.history_error != snapshot.reset.reason:
        found.append(Notice(f"! {snapshot.history_error}"))
    if snapshot.watch_error:
        found.append(Notice(f"! Polling every 5 s: {snapshot.watch_error}"))
    return found


def _about_reset(reset: ResetState, now: float) -> list[Notice]:
    if reset.phase is Phase.COUNTING:
        seconds = max(math.ceil(reset.deadline - now), 1)
        return [Notice(f"Clearing in {seconds}s, p keeps it", GOOD)]
    by_phase = {
        Phase.CLEARING: Notice("Clearing", GOOD),
        Phase.KEPT: Notice("Kept, p lets it clear", FAINT),
        Phase.HELD: Notice(f"! Not cleared: {reset.reason}"),
    }
    return [by_phase[reset.phase]] if reset.phase in by_phase else []


def empty_screen(view: View, cwd: str, width: int, height: int, glyphs: Glyphs) -> list[Line]:
    choice, departure = view.choice, view.snapshot.departure
    finished = ""
    if departure and departure.kind == "finished":
        tasks = counted(departure.count, "task")
        finished = f"{glyphs.done} Finished {tasks}, last: {departure.last_subject}"
    elif departure and departure.kind == "unseen":
        finished = f"{glyphs.done} The agent cleared {counted(departure.count, 'task')}"
    others = []
    if choice.rivals:
        others.append(f"Could be: {', '.join(choice.rivals[:5])}")
    elif choice.similar:
        others.append(f"Similar: {', '.join(choice.similar)}")
    return waiting_lines(
        finished=finished,
        awaited="tasks" if choice.ref else "an agent",
        folder=short_path(choice.ref.path if choice.ref else cwd),
        others=others,
        width=width,
        height=height,
        glyphs=glyphs,
    )
