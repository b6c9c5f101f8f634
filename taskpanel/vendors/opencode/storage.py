"""The older format: a JSON file for each session, plan, message and part."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from taskpanel.agents.plans import Plan
from taskpanel.errors import Unreadable
from taskpanel.system.files import entries, modified_at, read_small, read_with
from taskpanel.system.records import parse_json
from taskpanel.vendors.opencode import store
from taskpanel.vendors.opencode.store import Call, Record, Session

FOLDER = "storage"

# Only reading a session tells its folder, and all those outside a repository are one project.
_SEARCHED_IN_A_PROJECT = 20


def _ids(folder: Path) -> list[str]:
    return sorted(name[:-5] for name in entries(folder) if name.endswith(".json"))


def _contents(descriptor: int, status: os.stat_result) -> bytes:
    return os.read(descriptor, status.st_size) if status.st_size <= store.MAX_RECORD_BYTES else b""


def _record(folder: Path, name: str) -> Record:
    with suppress(FileNotFoundError, Unreadable, ValueError, RecursionError):
        if isinstance(found := json.loads(read_with(_contents, folder / f"{name}.json")), dict):
            return found
    return {}


class Storage:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def project_folders(self) -> list[Path]:
        return [self.folder / "session" / name for name in entries(self.folder / "session")]

    def live_folders(self, session: str) -> list[Path]:
        """Where its next write will be."""
        parts = [self.folder / "part" / last for last in self.message_ids(session)[-1:]]
        return [self.folder / "message" / session, *parts]

    def plan_path(self, session: str) -> Path:
        return self.folder / "todo" / f"{session}.json"

    def session(self, session: str) -> Session | None:
        folders = self.project_folders() if store.is_id(session) else ()
        return next(self.read_sessions(folder / f"{session}.json" for folder in folders), None)

    def read_sessions(self, paths: Iterable[Path]) -> Iterator[Session]:
        return filter(None, (store.session_from(_record(p.parent, p.stem)) for p in paths))

    def update_times(self) -> dict[str, float]:
        return {key: at for each in self.project_folders() for key, at in _times(each).items()}

    def plan_times(self) -> dict[str, float]:
        return _times(self.folder / "todo")

    def last_planned(self) -> Iterator[Session]:
        planned = set(entries(self.folder / "todo"))
        for folder in self.project_folders():
            paths = [os.path.join(folder, name) for name in planned.intersection(entries(folder))]
            latest = sorted(paths, key=modified_at)[-_SEARCHED_IN_A_PROJECT:]
            yield from self.read_sessions(map(Path, latest))

    def has_plan(self, session: str) -> bool:
        with suppress(Unreadable):
            return bool(self.plan(session).steps)
        return False

    def plan(self, session: str) -> Plan:
        try:
            data, status = read_small(self.plan_path(session))
        except FileNotFoundError:
            return Plan((), 0.0)
        if (plan := store.plan_from(parse_json(data), status.st_mtime)) is None:
            raise Unreadable(store.UNKNOWN_FORMAT)
        return plan

    def plan_calls(self, session: str) -> Iterator[Call]:
        for message in reversed(self.message_ids(session)):
            yield from reversed(self.calls(message))

    def calls(self, message: str) -> list[Call]:
        folder = self.folder / "part" / message
        return list(filter(None, (store.call_from(_record(folder, n)) for n in _ids(folder))))

    def messages(self, session: str) -> Iterator[tuple[str, Record]]:
        return ((key, self.message(session, key)) for key in reversed(self.message_ids(session)))

    def message_ids(self, session: str) -> list[str]:
        return _ids(self.folder / "message" / session)

    def message(self, session: str, message: str) -> Record:
        return _record(self.folder / "message" / session, message)

    def stamp(self, session: str) -> str:
        paths = []
        for last in self.message_ids(session)[-1:]:
            parts = self.folder / "part" / last
            paths = [self.folder / "message" / session / f"{last}.json"]
            paths += [parts / f"{name}.json" for name in _ids(parts)]
        return store.stamp_of(*paths)


def _times(folder: Path) -> dict[str, float]:
    return {key: modified_at(os.path.join(folder, f"{key}.json")) for key in _ids(folder)}
