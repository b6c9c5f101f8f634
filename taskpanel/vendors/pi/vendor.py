"""Finds Pi's sessions and processes. No file ties the two, so they are paired by folder."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from taskpanel.agents.events import Transcript, TranscriptInfo
from taskpanel.agents.message_box import MessageBox
from taskpanel.agents.transcripts.turn import Status
from taskpanel.agents.transcripts.vendor import AgentProcess, RunningSession, Vendor
from taskpanel.errors import Unreadable
from taskpanel.system.files import entries
from taskpanel.system.json_lines import first_record
from taskpanel.system.records import field, folder_field, iso_field, read_record
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.pi.translator import PiTranslator

# A file's name is its time, an underscore and its session's id.
_NAME = "*_?*.jsonl"
_FOLDER_VARIABLE = "PI_CODING_AGENT_SESSION_DIR"
# By default Pi waits up to 8 s before it tries again, and then the model has to reply.
_RETRY_SECONDS = 60.0


class Pi(Vendor):
    kind = "pi"
    files = (f"sessions/*/{_NAME}",)
    # Pi replaces its command line with its name, so its flags cannot be seen.
    programs = "pi"
    message_box = MessageBox(
        above=r"^─+\n", prompt="", margin="", below=r"─+\n", scrolled=r"^─+ ↑.*\n"
    )
    translator = PiTranslator
    keeps_plans = False

    def paths(self) -> Iterator[str]:
        yield from super().paths()
        # A folder may be relative to a project, or set by one. Pi lists only those that it asked
        # the user to trust.
        projects = [self.home, *map(Path, read_record(self.home / "trust.json"))]
        projects += (each.cwd for each in self.running_programs())
        for folder in set(filter(None, map(self._chosen_folder, projects))):
            if folder.parent != self.home / "sessions":
                yield from (str(folder / n) for n in entries(folder) if fnmatch(n, _NAME))

    def ids_of(self, path: str) -> tuple[str, str]:
        session = Path(path).stem.partition("_")[2]
        return session, session

    def info(self, transcript: Transcript) -> TranscriptInfo:
        header, session = first_record(transcript.path), transcript.session
        return TranscriptInfo(
            self.kind,
            session,
            ListRef(session, transcript.path, self.kind),
            cwd=folder_field(header, "cwd"),
            started=iso_field(header, "timestamp") or 0.0,
        )

    def folders(self, processes: Collection[AgentProcess]) -> list[Path]:
        return [self.home, self.home / "sessions"]

    def sessions_folder(self, cwd: Path) -> Path:
        name = re.sub(r"[/\\:]", "-", str(cwd).removeprefix("/"))
        return self._chosen_folder(cwd) or self.home / "sessions" / f"--{name}--"

    def _chosen_folder(self, cwd: Path) -> Path | None:
        """Returns the folder that the user chose for sessions. Their files lie directly in it."""
        settings = (read_record(each / "settings.json") for each in (cwd / ".pi", self.home))
        set_in_files = (field(each, "sessionDir", "") for each in settings)
        chosen = os.environ.get(_FOLDER_VARIABLE) or next(filter(None, set_in_files), "")
        return Path(os.path.normpath(cwd / os.path.expanduser(chosen))) if chosen else None

    def written_in(
        self, cwd: Path, since: float, changed: Collection[str] | None
    ) -> Iterator[Transcript]:
        is_shared = self._chosen_folder(cwd) is not None
        for transcript in super().written_in(cwd, since, changed):
            with suppress(FileNotFoundError, Unreadable):
                # A chosen folder holds the sessions of every project.
                if transcript.session and (not is_shared or self.info(transcript).cwd == cwd):
                    yield transcript

    def refine(self, status: Status, session: RunningSession) -> Status:
        # Pi records that it will try a request again, but not that the user cancelled that.
        end = session.turn.end
        if status.error and end and end.may_go_on and self.clock.wall() - end.at < _RETRY_SECONDS:
            return Status("unknown", end.at, f"Retrying: {status.error}")
        return status


VENDOR = Pi
