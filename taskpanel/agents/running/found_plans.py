"""Finds the Markdown plan in which an agent ticks boxes, to show if it keeps no list."""

from contextlib import suppress
from pathlib import Path

from taskpanel.agents.events import CommandRan, FileEdited, Transcript
from taskpanel.agents.model import Agent, KnownList
from taskpanel.agents.transcripts.live import LiveReader
from taskpanel.agents.transcripts.reading import GLANCE_BYTES, Reader, Span
from taskpanel.agents.transcripts.vendor import Vendor
from taskpanel.errors import Unreadable
from taskpanel.system.files import file_status, modified_at
from taskpanel.tasks.source import ListRef

# A record that ticks or writes a box holds one of these. The last is how `sed` spells a box.
_BOXES = Span(tail=GLANCE_BYTES, markers=(b"[ ]", b"[x]", b"[X]", b"[ \\"))


class FoundPlans:
    """Finds the Markdown plans that a session and its subagents work on. It is not thread-safe."""

    def __init__(self, vendor: Vendor) -> None:
        self._vendor = vendor
        self._readers: dict[str, tuple[Transcript, Reader]] = {}
        self._ticked: dict[ListRef, float] = {}
        self._written: dict[ListRef, float] = {}
        self._ranked: tuple[ListRef, ...] = ()
        self._subagents_since: float | None = None

    def applied_to(self, agent: Agent, transcript: Transcript) -> Agent:
        """Reads new records, and returns the agent with its Markdown plan, if any, as its list."""
        if self._subagents_since is None:
            self._subagents_since = agent.turn_started or agent.updated
        before = dict(self._ticked), dict(self._written)
        with suppress(FileNotFoundError, Unreadable):
            self._read(transcript, agent.cwd)
            for each in self._vendor.subagents(transcript, self._subagents_since):
                self._read(each, agent.cwd)
        self._subagents_since = max(self._subagents_since, agent.turn_started or 0.0)
        if before != (self._ticked, self._written):
            self._ranked = self._rank()
        if not self._ranked:
            return agent
        whose = agent.list.agent_name, agent.project, agent.branch
        plans = tuple(KnownList(ref, modified_at(ref.path), *whose) for ref in self._ranked)
        return agent._replace(
            list=plans[0],
            own_list=None if agent.list_is_guess else agent.list,
            plan_files=plans,
            has_used_list=True,
            list_is_guess=False,
        )

    def _read(self, transcript: Transcript, cwd: Path) -> None:
        last, reader = self._readers.pop(transcript.key, (None, None))
        if reader is None or (last and last.path != transcript.path):
            reader = LiveReader(self._vendor, transcript, _BOXES)
        for batch in reader.read() if last != transcript else ():
            for event in (e for e in batch.events if isinstance(e, FileEdited | CommandRan)):
                # Most sessions never get here, and `status` runs every second.
                from taskpanel.agents.transcripts.markdown_plans import plan_edits

                for edit in plan_edits(event, batch.info.cwd or cwd):
                    times = self._written if edit.is_new_plan else self._ticked
                    if file_status(edit.ref.path):
                        times[edit.ref] = max(edit.at, times.get(edit.ref, 0.0))
        self._readers[transcript.key] = transcript, reader

    def _rank(self) -> tuple[ListRef, ...]:
        """Returns the plans with the most likely current one first.

        That is the one ticked last, unless it is finished and a newer plan has been written.
        """
        from taskpanel.agents.transcripts.markdown_plans import tasks_in

        ticked, written = self._ticked, self._written
        ranked = sorted(ticked, key=ticked.__getitem__, reverse=True)
        fresh = sorted(written, key=written.__getitem__, reverse=True)
        is_outdated = ranked and fresh and written[fresh[0]] > ticked[ranked[0]]
        if is_outdated and all(each.status == "completed" for each in tasks_in(ranked[0].path)):
            ranked.insert(0, fresh[0])
        return tuple(dict.fromkeys((*ranked, *fresh)))
