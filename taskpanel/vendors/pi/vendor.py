"""Finds Pi's sessions and processes. No file ties the two, so they are paired by folder."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from taskpanel.agents.events import Transcript, TranscriptInfo
from taskpanel.agents.message_box import MessageBox
from taskpanel.agents.transcripts.reading import GLANCE_BYTES, LineReader, Reader, Span
from taskpanel.agents.transcripts.recent_files import RecentFiles
from taskpanel.agents.transcripts.turn import Status, Turn
from taskpanel.agents.transcripts.vendor import AgentProcess, Vendor, file_transcript
from taskpanel.clock import Clock
from taskpanel.system.files import entries
from taskpanel.system.json_lines import first_record
from taskpanel.system.processes import processes
from taskpanel.system.records import folder_field, iso_field
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.pi.translator import PiTranslator

# By default Pi waits up to 8 s before it tries again, and then the model has to reply.
_RETRY_SECONDS = 60.0


class Pi(Vendor):
    kind = "pi"
    message_box = MessageBox(
        above=r"^─+\n", prompt="", margin="", below=r"─+\n", scrolled=r"^─+ ↑.*\n"
    )
    translator = PiTranslator
    keeps_plans = False

    def __init__(self, home: Path, clock: Clock) -> None:
        super().__init__(home, clock)
        self._recent: dict[Path, RecentFiles] = {}

    def transcripts(self) -> list[Transcript]:
        return sorted(self.find(""), key=lambda each: each.updated, reverse=True)

    def find(self, start: str) -> Iterator[Transcript]:
        # A file's name is its time, an underscore and its session's id.
        for folder in (self.home / "sessions" / name for name in entries(self.home / "sessions")):
            names = [name for name in entries(folder) if f"_{start.lower()}" in name.lower()]
            yield from self._in(folder, names)

    def info(self, transcript: Transcript) -> TranscriptInfo:
        header, session = first_record(transcript.path), transcript.session
        return TranscriptInfo(
            self.kind,
            session,
            ListRef(session, transcript.path, self.kind),
            cwd=folder_field(header, "cwd"),
            started=iso_field(header, "timestamp") or 0.0,
        )

    def reader(self, transcript: Transcript, span: Span) -> Reader:
        info = self.info(transcript)
        if span.tail and span.tail < transcript.size:
            # The user may have named the session long before the part that is read.
            search = Span(tail=GLANCE_BYTES, markers=(b'"session_info"',))
            for batch in LineReader(transcript.path, PiTranslator, info, search).read():
                info = info._replace(name=batch.info.name)
        return LineReader(transcript.path, PiTranslator, info, span)

    def processes(self) -> Iterator[AgentProcess]:
        # Pi replaces its command line with its name, so its flags cannot be seen.
        for process in processes(lambda command: os.path.basename(command[0]).strip() == "pi"):
            yield AgentProcess(process, is_interactive=process.has_terminal)

    def folders(self, processes: Collection[AgentProcess]) -> list[Path]:
        own = (self._folder_of(each.process.cwd) for each in processes)
        return [self.home, self.home / "sessions", *own]

    def written_in(
        self, cwd: Path, since: float, changed: Collection[str] | None
    ) -> Iterator[Transcript]:
        if cwd not in self._recent:
            self._recent[cwd] = RecentFiles(self._folder_of(cwd), self.clock)
        recent = self._recent[cwd]
        return self._in(recent.folder, recent.since(since, changed))

    def refine(
        self, status: Status, turn: Turn, process: AgentProcess, transcript: Transcript
    ) -> Status:
        """Changes the status to `unknown` for a while after an error that Pi may retry.

        Pi records that it will try a request again, but not that the user cancelled that.
        """
        end = turn.end
        if status.error and end and end.may_go_on and self.clock.wall() - end.at < _RETRY_SECONDS:
            return Status("unknown", end.at, f"Retrying: {status.error}")
        return status

    def _folder_of(self, cwd: Path) -> Path:
        name = re.sub(r"[/\\:]", "-", str(cwd).removeprefix("/"))
        return self.home / "sessions" / f"--{name}--"

    def _in(self, folder: Path, names: list[str]) -> Iterator[Transcript]:
        for name in names:
            session = name.removesuffix(".jsonl").partition("_")[2]
            found = file_transcript(f"{self.kind}:{session}", folder / name, session)
            if found and session and name.endswith(".jsonl"):
                yield found


VENDOR = Pi
