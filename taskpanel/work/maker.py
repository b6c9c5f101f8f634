"""Makes the work records of a transcript from its events."""

from collections.abc import Sequence

from taskpanel.agents import events
from taskpanel.work import records
from taskpanel.work.records import Called, Checked, Edited, WorkRecord, changed_by, needs_check

_CALLS_KEPT = 50
# These matter only while the agent waits.
_COMMONEST_EVENTS = {events.CallEnded, events.Said, events.TokensUsed}


class RecordMaker:
    """Turns one transcript's events into work records.

    Give it every event in order. It may start in the middle of the transcript.
    """

    def __init__(self, info: events.TranscriptInfo, own_checks: Sequence[str] = ()) -> None:
        self.info = info
        self._own_checks = tuple(own_checks)
        self._awaited: set[str | None] = {None}
        """The ids of the calls that wait for the user. It holds None between turns and at first."""
        self._edit_call_began = self._last_edit_began = self._turn_ended = 0.0
        self._calls: dict[str, Called] = {}

    def records(self, event: events.AgentEvent) -> Sequence[WorkRecord]:
        # An import calls this for every event, and `match` is slower.
        if not self._awaited and type(event) in _COMMONEST_EVENTS:
            return ()
        if isinstance(event, events.CallStarted):
            if event.action in ("edit", "write"):
                self._edit_call_began = event.at
        elif isinstance(event, events.CommandRan):
            return self._command(event)
        elif isinstance(event, events.FileEdited):
            return self._edit(event)
        elif isinstance(event, events.McpToolRan):
            return [Called(event.id, event.at, event.started, "edit")]
        elif isinstance(event, events.Rewound):
            return [Edited(event.id, event.at, "", 0, 0, True, is_own=False)]
        elif isinstance(event, events.PullRequestLinked):
            return [records.Linked(event.id, event.at, event.url)]
        return () if self.info.is_subagent else self._waits(event)

    def _command(self, event: events.CommandRan) -> list[WorkRecord]:
        # This is imported late, so that a start that meets no command does not pay for it.
        from taskpanel.work.scripts import script_records

        # A check that was running while a file was edited says nothing of that edit.
        is_outdated = event.started is not None and event.started < self._last_edit_began
        made = script_records(event, self.info, self._own_checks)
        for index, record in enumerate(made):
            if isinstance(record, Checked) and is_outdated:
                result = "unclear" if record.result == "passed" else record.result
                made[index] = record._replace(result=result, is_outdated=event.is_background)
            elif isinstance(record, Edited) and record.needs_check:
                self._last_edit_began = event.started or 0.0
            elif isinstance(record, Called):
                self._calls[record.id] = record
                if len(self._calls) > _CALLS_KEPT:
                    del self._calls[next(iter(self._calls))]
        return made

    def _edit(self, event: events.FileEdited) -> list[Edited]:
        added, removed = event.diff.count("\n+"), event.diff.count("\n-")
        if event.change == "written":
            # Its diff is the file's new text, and the old one is unknown.
            added = removed = 0
        if event.command:
            call = self._calls.get(event.command) or Called(event.command, event.at, 0.0, "edit")
            return list(filter(None, [changed_by(call, event.path, self.info, added, removed)]))
        is_needed = needs_check(event.path, self.info)
        edits = [Edited(event.id, event.at, event.path, added, removed, is_needed)]
        if old := event.moved_from:
            edits.append(Edited(event.id, event.at, old, 0, 0, needs_check(old, self.info)))
        if any(each.needs_check for each in edits):
            self._last_edit_began = event.started or self._edit_call_began
        return edits

    def _waits(self, event: events.AgentEvent) -> Sequence[WorkRecord]:
        if isinstance(event, events.TurnEnded):
            self._awaited, self._turn_ended = {None}, event.at
            return [records.Paused(event.id, event.at)]
        is_asking = isinstance(event, events.CallStarted) and event.is_question
        if is_asking or isinstance(event, events.PermissionAsked):
            self._awaited = (self._awaited - {None}) | {event.id}
            return [records.Paused(event.id, event.at)]
        if not self._awaited:
            return ()
        if isinstance(event, events.Prompted):
            self._awaited.clear()
        elif isinstance(event, events.Said | events.CallStarted):
            self._awaited.discard(None)
        elif isinstance(event, events.PermissionAnswered | events.CallEnded):
            self._awaited.discard(event.id)
        # A prompt that was queued can be dated just before the end of the turn that it follows.
        return () if self._awaited else [records.Resumed(event.id, max(event.at, self._turn_ended))]
