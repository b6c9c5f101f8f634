"""Finds Copilot's sessions, each a folder of session-state, and the processes that hold them."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from taskpanel.agents.events import Transcript, TranscriptInfo
from taskpanel.agents.message_box import MessageBox
from taskpanel.agents.transcripts.reading import GLANCE_BYTES, session_info
from taskpanel.agents.transcripts.vendor import AgentProcess, LoadedSession, Vendor
from taskpanel.clock import Clock
from taskpanel.errors import Unreadable
from taskpanel.system.files import modified_at
from taskpanel.system.json_lines import Position, Record, chunks, first_bytes, first_record
from taskpanel.system.processes import open_files
from taskpanel.system.records import brief, field, folder_field, iso_field
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.copilot.translator import CopilotTranslator

# The id of the session on a process's screen, and since when it is there.
_Foreground = tuple[str, float] | None

_EVENTS = "events.jsonl"
_LOGS = "logs"
_ON_SCREEN = re.compile(rb"^([-\d:.TZ]+) \[INFO\] Registering foreground session: ([-\w]+)", re.M)
_UNATTENDED_FLAGS = {"-p", "--prompt"}
_SERVER_FLAGS = {"--acp", "--server", "--headless"}


class Copilot(Vendor):
    kind = "copilot"
    files = (f"session-state/*/{_EVENTS}",)
    programs = ".*copilot.*"
    package = "copilot"
    message_box = MessageBox(
        above=r"^[─╻].*\n",
        prompt=r"[❯┃]\s",
        margin=r"[ ┃] |┃?\n",
        below="[─╹]",
        hint="Execute shell.*",
        foreign_hint="Execute shell",
    )
    translator = CopilotTranslator

    def __init__(self, home: Path, clock: Clock) -> None:
        super().__init__(home, clock)
        self._sessions = home / "session-state"
        self._logs: dict[Path, tuple[Position, _Foreground]] = {}

    def ids_of(self, path: str) -> tuple[str, str]:
        session = os.path.basename(os.path.dirname(path))
        return session, session

    def info(self, transcript: Transcript) -> TranscriptInfo:
        session, path = transcript.session, transcript.path
        # The file is made with the first prompt.
        record = first_record(path) if modified_at(path) else {}
        context = field(record.get("data"), "context", Record())
        cwd, started = folder_field(context, "cwd"), iso_field(record, "timestamp")
        return session_info(ListRef(session, path, self.kind), cwd, started)._replace(
            name=_given_name(path.parent),
            branch=field(context, "branch", "") or None,
            version=field(record.get("data"), "copilotVersion", "") or None,
        )

    def current_info(self, info: TranscriptInfo, transcript: Transcript) -> TranscriptInfo:
        return info._replace(name=_given_name(transcript.path.parent))

    def processes(self) -> Iterator[AgentProcess]:
        sessions, logs = os.path.realpath(self._sessions), os.path.realpath(self.home / _LOGS)
        earlier, self._logs = self._logs, {}
        for process in self.running_programs():
            held, shown = {}, None
            for path in map(Path, open_files(process.pid)):
                if path.suffix == ".hold" and str(path.parent.parent) == sessions:
                    # A process keeps this file open for each session that it has written to.
                    held[path.parent.name] = self._loaded(path.parent.name, modified_at(path))
                elif path.suffix == ".log" and str(path.parent) == logs:
                    shown = self._foreground(path, *earlier.get(path, (Position(), None))) or shown
            flags = {word.partition("=")[0] for word in process.command}
            is_server = bool(flags & _SERVER_FLAGS)
            agent = AgentProcess(process, not flags & _UNATTENDED_FLAGS, is_server=is_server)
            if shown and not is_server:
                yield agent._replace(held=(held.pop(shown[0], self._loaded(*shown)),))
                # Its other sessions can keep working off screen, as if a daemon ran them.
                agent = agent._replace(is_server=True, is_daemon=True)
            if held:
                yield agent._replace(held=tuple(held.values()))

    def _foreground(self, log: Path, position: Position, shown: _Foreground) -> _Foreground:
        """Returns the session on a process's screen, from its log's lines after `position`.

        No other file records that. `shown` is the result from the earlier lines.
        """
        with suppress(FileNotFoundError, Unreadable):
            for chunk in chunks(log, position, GLANCE_BYTES):
                position = chunk.end
                for at, session in _ON_SCREEN.findall(chunk.data):
                    shown = session.decode(), iso_field({"at": at.decode()}, "at") or chunk.written
        self._logs[log] = position, shown
        return shown

    def folders(self, processes: Collection[AgentProcess]) -> list[Path]:
        return [self.home, self._sessions, self.home / _LOGS]

    def _loaded(self, session: str, loaded: float) -> LoadedSession:
        return LoadedSession(self.transcript_at(self._sessions / session / _EVENTS), loaded)


def _given_name(folder: Path) -> str | None:
    """Returns the name that the user gave the session. Any other name can be the first prompt."""
    with suppress(FileNotFoundError, Unreadable):
        lines = first_bytes(folder / "workspace.yaml").decode(errors="replace").splitlines()
        values = {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}
        if values.get("user_named") == "true":
            return brief(values.get("name", "").strip("'\"")) or None
    return None


VENDOR = Copilot
