"""`agents --follow --json` prints the agents as a line on each change, and a heartbeat between."""

import time
from collections.abc import Sequence

from taskpanel.cli.following import views_of
from taskpanel.cli.output import LinkNotes, print_message
from taskpanel.remotes.serving import use_tmux_of
from taskpanel.settings.model import Remote, Settings
from taskpanel.shapes import Record, event_record, stream_record
from taskpanel.store.events import ChangeFinder
from taskpanel.store.view import View
from taskpanel.work.evidence import Evidence

_HEARTBEAT_SECONDS = 3.0


def print_stream(
    settings: Settings, remotes: Sequence[Remote], *, is_tethered: bool, with_events: bool
) -> None:
    finder, notes = ChangeFinder(all_agents=True), LinkNotes()
    last: list[Record] | None = None
    due, seen, processes = 0.0, None, set[int | None]()
    for view in views_of(
        settings,
        None,
        all_lists=True,
        with_work=True,
        with_unseen=True,
        with_gone=is_tethered,
        remotes=remotes,
        repeat_at=lambda: due,  # noqa: B023 (it must see the latest value)
        until_reader_goes=True,
    ):
        news: Record = {}
        if view is not seen:
            seen = view
            notes.update(view.unreachable)
            if is_tethered and processes != (processes := {a.pid for a, *_ in view.agents}):
                use_tmux_of(each.agent for each in view.agents)
            if (records := _records(view)) != last:
                news["agents"] = last = records
            if with_events and (events := _task_events(finder, view)):
                news["events"] = events
        if news or time.monotonic() >= due:
            due = time.monotonic() + _HEARTBEAT_SECONDS
            print_message(news)


def _records(view: View) -> list[Record]:
    """Returns the JSON records of the view's agents, the running ones and any dead ones.

    A view has dead agents only if it is for the board of another machine.
    """
    known = {key: work.evidence for key, work in view.work.items()}
    return [
        stream_record(each, known.get(each.agent.id, Evidence()))
        for each in (*view.agents, *view.gone)
    ]


def _task_events(finder: ChangeFinder, view: View) -> list[Record]:
    """Gives `finder` a view, and returns JSON events for the changes to tasks since the last one.

    Changes of an agent's state are left to the receiving machine, as only it knows of a lost link.
    """
    now = time.time()
    return [event_record(now, *c) for c in finder.changes(view, now) if c.type != "agent.state"]
