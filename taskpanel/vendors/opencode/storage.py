"""Opens OpenCode's stores, and reads the oldest kind, which has a JSON file for each record."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from taskpanel.agents.transcripts.plans import Plan
from taskpanel.system.files import entries, file_status, modified_at, read_small
from taskpanel.system.json_lines import Record, first_bytes, parse_line
from taskpanel.system.records import parse_json
from taskpanel.vendors.opencode import records
from taskpanel.vendors.opencode.records import Session, StoredMessage

if TYPE_CHECKING:
    from taskpanel.vendors.opencode.database import SqliteStore

SessionStore: TypeAlias = "SqliteStore | JsonStore"

FOLDER = "storage"
# A commit becomes visible just after its write, and file times move in ticks.
_SETTLE_SECONDS = 0.05


def open_store(path: Path) -> AbstractContextManager[SessionStore]:
    if path.name == FOLDER:
        return nullcontext(JsonStore(path))
    # Without a database, we need not spend the time to import SQLite.
    from taskpanel.vendors.opencode.database import opened

    return opened(path)


class WriteCheck:
    """Checks whether a store may have been written since we last asked.

    Run as root, SQLite sets the owner of the files that it opens, which raises a file event.
    If an event alone were a reason to read, each read would cause the next.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stamp: str | None = None

    def has_changed(self) -> bool:
        if self._path.name == FOLDER:
            return True
        files = self._path, Path(f"{os.path.realpath(self._path)}-wal")
        before, stamp = self._stamp, _files_stamp(*files)
        is_settled = abs(time.time() - max(map(modified_at, files))) > _SETTLE_SECONDS
        self._stamp = stamp if is_settled else None
        return stamp != before


class JsonStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def project_folders(self) -> list[Path]:
        return [self.folder / "session" / name for name in entries(self.folder / "session")]

    def live_folders(self, session: str) -> list[Path]:
        """Lists the folders that the session will write to next."""
        parts = [self.folder / "part" / last for last in self.message_ids(session)[-1:]]
        return [self.folder / "message" / session, *parts]

    def listing(self) -> Iterator[Session]:
        for folder in self.project_folders():
            for key in _ids(folder):
                yield Session(key, modified_at(os.path.join(folder, f"{key}.json")))

    def session(self, key: str) -> Session | None:
        for folder in self.project_folders() if records.is_id(key) else ():
            if session := records.session_from(_read(folder, key)):
                # A listing knows only the file's time, and both must agree.
                return session._replace(updated=modified_at(folder / f"{key}.json"))
        return None

    def sessions_in(self, folder: Path, since: float) -> list[Session]:
        return [each for each in self._since(since) if each.directory == folder and not each.parent]

    def children(self, session: str, since: float) -> list[Session]:
        return [each for each in self._since(since) if each.parent == session]

    def _since(self, since: float) -> Iterator[Session]:
        return filter(None, (self.session(e.id) for e in self.listing() if e.updated >= since))

    def before_moves(self, session: Session) -> list[Session]:
        return []

    def busy_sessions(self, since: float) -> list[Session]:
        return []

    def stamp(self, session: str) -> str:
        paths = []
        for last in self.message_ids(session)[-1:]:
            parts = self.folder / "part" / last
            paths = [self.folder / "message" / session / f"{last}.json"]
            paths += [parts / f"{name}.json" for name in _ids(parts)]
        return _files_stamp(*paths)

    def plan_path(self, session: str) -> Path:
        return self.folder / "todo" / f"{session}.json"

    def plan(self, session: str) -> Plan:
        try:
            data, status = read_small(self.plan_path(session))
        except FileNotFoundError:
            return Plan((), 0.0)
        return records.stored_plan(parse_json(data), status.st_mtime)

    def message_ids(self, session: str) -> list[str]:
        return _ids(self.folder / "message" / session)

    def message_ids_with(self, session: str, texts: Sequence[str]) -> list[str]:
        # Files cannot be searched quickly, and a session with no plan file never set a plan.
        has_none = list(texts) == [records.PLAN_MARKER] and not file_status(self.plan_path(session))
        return [] if has_none else self.message_ids(session)

    def message(self, session: str, message: str) -> StoredMessage:
        folder = self.folder / "part" / message
        parts = [_read(folder, name) for name in _ids(folder)]
        return records.v1_message(_read(self.folder / "message" / session, message), parts)


def _files_stamp(*paths: Path) -> str:
    """Returns a text that changes when one of the files is written, but not when it is opened."""
    statuses = filter(None, map(file_status, paths))
    return " ".join(f"{each.st_size}:{each.st_mtime_ns}" for each in statuses)


def _ids(folder: Path) -> list[str]:
    return sorted(name.removesuffix(".json") for name in entries(folder) if name.endswith(".json"))


def _read(folder: Path, name: str) -> Record:
    """Reads a record, which is empty if it is missing, invalid or too large. Raises Unreadable."""
    with suppress(FileNotFoundError):
        return parse_line(first_bytes(folder / f"{name}.json", records.MAX_RECORD_BYTES))
    return {}
