"""Finds Copilot's sessions, each a folder of session-state, and the processes that hold them."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from taskpanel.agents.events import Transcript, TranscriptInfo
from taskpanel.agents.vendor import AgentProcess, Held, Vendor, file_transcript
from taskpanel.errors import Unreadable
from taskpanel.system.files import entries, modified_at
from taskpanel.system.json_lines import first_bytes, first_record
from taskpanel.system.processes import open_files, processes
from taskpanel.system.records import brief, field, folder_field, iso_field
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.copilot.translator import CopilotTranslator

_UNATTENDED_FLAGS = {"-p", "--prompt"}
_SERVER_FLAGS = {"--acp", "--server", "--headless"}


class Copilot(Vendor):
    kind = "copilot"
    translator = CopilotTranslator

    @property
    def _sessions(self) -> Path:
        return self.home / "session-state"

    def transcripts(self) -> list[Transcript]:
        found = filter(None, map(self._transcript, entries(self._sessions)))
        return sorted(found, key=lambda each: each.updated, reverse=True)

    def info(self, transcript: Transcript) -> TranscriptInfo:
        session, path = transcript.session, transcript.path
        # The file is made with the first prompt.
        record = first_record(path) if path.exists() else {}
        start = record.get("data")
        context = field(start, "context", dict[str, object]())
        return TranscriptInfo(
            self.kind,
            session,
            ListRef(session, path, self.kind),
            name=_given_name(path.parent),
            branch=field(context, "branch", "") or None,
            cwd=folder_field(context, "cwd"),
            started=iso_field(record, "timestamp") or 0.0,
            version=field(start, "copilotVersion", "") or None,
        )

    def current_info(self, info: TranscriptInfo, transcript: Transcript) -> TranscriptInfo:
        return info._replace(name=_given_name(transcript.path.parent))

    def processes(self) -> Iterator[AgentProcess]:
        for process in processes(_is_copilot):
            # A process keeps a file open in the folder of each session that it has loaded.
            marks = [Path(each) for each in open_files(process.pid) if each.endswith(".hold")]
            sessions = os.path.realpath(self._sessions)
            held = tuple(self._held(mark) for mark in marks if str(mark.parent.parent) == sessions)
            flags = {word.partition("=")[0] for word in process.command}
            if held:
                is_interactive = not flags & _UNATTENDED_FLAGS
                is_server = bool(flags & _SERVER_FLAGS)
                yield AgentProcess(process, is_interactive, held, is_server)

    def folders(self, processes: Collection[AgentProcess]) -> list[Path]:
        return [self.home, self._sessions]

    def _transcript(self, session: str) -> Transcript | None:
        path = self._sessions / session / "events.jsonl"
        return file_transcript(f"{self.kind}:{session}", path, session)

    def _held(self, mark: Path) -> Held:
        session, loaded = mark.parent.name, modified_at(mark)
        path = self._sessions / session / "events.jsonl"
        unwritten = Transcript(f"{self.kind}:{session}", path, "", 0, loaded, session)
        return Held(self._transcript(session) or unwritten, loaded)


def _is_copilot(command: tuple[str, ...]) -> bool:
    return any("copilot" in word for word in command[:3])


def _given_name(folder: Path) -> str | None:
    """Returns the name that the user gave the session. Any other name can be the first prompt."""
    with suppress(FileNotFoundError, Unreadable):
        lines = first_bytes(folder / "workspace.yaml").decode(errors="replace").splitlines()
        values = {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}
        if values.get("user_named") == "true":
            return brief(values.get("name", "").strip("'\"")) or None
    return None


VENDOR = Copilot
