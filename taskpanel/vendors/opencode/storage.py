"""Reads the format before the database: a JSON file for each session, plan, message and part."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from taskpanel.agents.transcripts.plans import Plan
from taskpanel.errors import Unreadable
from taskpanel.system.files import entries, modified_at, read_small, read_with
from taskpanel.system.json_lines import Record, parse_line
from taskpanel.system.records import parse_json
from taskpanel.vendors.opencode import records
from taskpanel.vendors.opencode.records import Session, StoredMessage

FOLDER = "storage"


class Storage:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def project_folders(self) -> list[Path]:
        return [self.folder / "session" / name for name in entries(self.folder / "session")]

    def live_folders(self, session: str) -> list[Path]:
        """Lists the folders that the session will write to next."""
        parts = [self.folder / "part" / last for last in self.message_ids(session)[-1:]]
        return [self.folder / "message" / session, *parts]

    def listing(self) -> Iterator[tuple[str, float, Path | None]]:
        return ((key, at, None) for _, key, at in self._session_files())

    def session(self, session: str) -> Session | None:
        folders = self.project_folders() if records.is_id(session) else ()
        return next(filter(None, (_session(folder, session) for folder in folders)), None)

    def sessions_in(self, folder: Path, since: float) -> list[Session]:
        return [each for each in self._since(since) if each.directory == folder and not each.parent]

    def children(self, session: str, since: float) -> list[Session]:
        return [each for each in self._since(since) if each.parent == session]

    def _session_files(self) -> Iterator[tuple[Path, str, float]]:
        for folder in self.project_folders():
            for key in _ids(folder):
                yield folder, key, modified_at(os.path.join(folder, f"{key}.json"))

    def _since(self, since: float) -> Iterator[Session]:
        files = self._session_files()
        return filter(None, (_session(folder, key) for folder, key, at in files if at >= since))

    def moves(self, session: str) -> list[records.Move]:
        return []

    def stamp(self, session: str) -> str:
        paths = []
        for last in self.message_ids(session)[-1:]:
            parts = self.folder / "part" / last
            paths = [self.folder / "message" / session / f"{last}.json"]
            paths += [parts / f"{name}.json" for name in _ids(parts)]
        return files_stamp(*paths)

    def plan_path(self, session: str) -> Path:
        return self.folder / "todo" / f"{session}.json"

    def plan(self, session: str) -> Plan:
        try:
            data, status = read_small(self.plan_path(session))
        except FileNotFoundError:
            return Plan((), 0.0)
        if (plan := records.plan_from(parse_json(data), status.st_mtime)) is None:
            raise Unreadable(records.UNKNOWN_FORMAT)
        return plan

    def message_ids(self, session: str) -> list[str]:
        return _ids(self.folder / "message" / session)

    def message_ids_with(self, session: str, texts: Sequence[str]) -> list[str]:
        # Files cannot be searched quickly, and a session with no plan file never set a plan.
        has_none = list(texts) == [records.PLAN_MARKER] and not self.plan_path(session).exists()
        return [] if has_none else self.message_ids(session)

    def message(self, session: str, message: str) -> StoredMessage:
        folder = self.folder / "part" / message
        parts = [_read(folder, name) for name in _ids(folder)]
        return records.v1_message(_read(self.folder / "message" / session, message), parts)


def files_stamp(*paths: Path) -> str:
    """Returns a text that changes when one of the files is written, but not when it is opened."""
    stamps = []
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)
            stamps.append(f"{status.st_size}:{status.st_mtime_ns}")
    return " ".join(stamps)


def _session(folder: Path, key: str) -> Session | None:
    # A listing knows only the file's time, and both must agree.
    session = records.session_from(_read(folder, key))
    return session and session._replace(updated=modified_at(folder / f"{key}.json"))


def _ids(folder: Path) -> list[str]:
    return sorted(name.removesuffix(".json") for name in entries(folder) if name.endswith(".json"))


def _contents(descriptor: int, status: os.stat_result) -> bytes:
    is_small = status.st_size <= records.MAX_RECORD_BYTES
    return os.read(descriptor, status.st_size) if is_small else b""


def _read(folder: Path, name: str) -> Record:
    """Reads one JSON record, which is empty if the file holds none.

    Raises Unreadable if the file cannot be opened.
    """
    with suppress(FileNotFoundError):
        return parse_line(read_with(_contents, folder / f"{name}.json"))
    return {}
