"""History as the rest of the program sees it."""

import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path

from taskpanel.clock import Clock
from taskpanel.errors import NotFound, Refused, explained
from taskpanel.history import database, queries, retention
from taskpanel.history.model import Effort, Observation, Origin, RecordedTask, Run
from taskpanel.history.recording import Recording
from taskpanel.history.retention import KEEP_DAYS
from taskpanel.ledger.names import is_task_id
from taskpanel.settings.model import Settings
from taskpanel.tasks.source import Restored, Sighting

_MAX_ID = 2**63 - 1


class History:
    """Holds no connection, so any thread may call it. Every failure is a HistoryError."""

    def __init__(
        self, path: Path | None = None, clock: Clock | None = None, keep_days: float = KEEP_DAYS
    ) -> None:
        self.path = path or database.default_path()
        self.clock = clock or Clock()
        self._keep_days = keep_days
        self._pruned_at: float | None = None

    def record(self, origin: Origin, looks: Iterable[Observation], *, insist: bool = False) -> None:
        with database.writing(self.path) as db:
            # Pruning comes first, so that it never takes what this call was asked to keep.
            if self._pruned_at is None or self.clock.now() - self._pruned_at > 3600:
                self.prune(db)
            for look in looks:
                Recording(db, origin, look, self.clock.wall(), insist).apply()

    def save(self, origin: Origin, sightings: Sequence[Sighting], read_since: float) -> None:
        """Make sure that exactly these versions are on disk, before their files are deleted."""
        self.record(origin, [Observation(read_since, self.clock.wall(), sightings)], insist=True)

    def runs(self, limit: int | None = None, since: float = float("-inf")) -> list[Run]:
        """The newest first, of those in which anything happened since then."""
        with database.reading(self.path) as db:
            return queries.select_runs(db, self.clock.wall(), "last_seen >= ?", since, limit)

    def run(self, run_id: int) -> Run:
        if 0 < run_id < _MAX_ID:
            with database.reading(self.path) as db:
                for found in queries.select_runs(db, self.clock.wall(), "id = ?", run_id):
                    return found
        raise NotFound(f"no run {run_id} in history; `taskpanel history` lists them")

    def tasks(self, run_id: int) -> list[RecordedTask]:
        return self.tasks_of([run_id])[0]

    def tasks_of(self, run_ids: Iterable[int]) -> list[list[RecordedTask]]:
        found = []
        with database.reading(self.path) as db:
            for run_id in run_ids:
                # A transaction for each, so that a long listing never keeps a writer waiting.
                db.commit()
                db.execute("BEGIN")
                found.append(queries.select_tasks(db, run_id))
        return found

    def effort_of(self, key: str, task_id: str) -> Effort:
        """A live task's, as of the last `catch_up`. `key` is its list's."""
        with database.reading(self.path) as db:
            run_id = queries.latest_run_with(db, key, task_id) if is_task_id(task_id) else None
            recorded = queries.select_tasks(db, run_id) if run_id else []
        return next((each.effort for each in recorded if each.task.id == task_id), Effort())

    def subjects_present(self, key: str) -> dict[str, str]:
        """Of a list's latest run, the tasks that are not known to have gone."""
        with database.reading(self.path) as db:
            return queries.subjects_present(db, queries.latest_run(db, key))

    def ids_deleted(self, key: str) -> set[str]:
        """Of a list's latest run, the tasks that someone is known to have deleted."""
        with database.reading(self.path) as db:
            return queries.ids_deleted(db, queries.latest_run(db, key))

    def restore(self, run_id: int, task_id: str | None = None) -> Restored:
        # filelock loads here, and not at start-up.
        from taskpanel.ledger.restore import restore_tasks

        origin = self.run(run_id).origin
        if not origin.restorable:
            raise Refused(f"run {run_id} is from a source that taskpanel only reads")
        recorded = self.tasks(run_id)
        if task_id is not None:
            recorded = [each for each in recorded if each.task.id == task_id]
            if not recorded:
                raise NotFound(f"run {run_id} has no task {task_id}")
        # Whoever recovers a loss does not want back what was deleted on purpose before it.
        elif any(each.gone and not (each.deleted or each.task.is_completed) for each in recorded):
            recorded = [each for each in recorded if not each.deleted]
        else:
            # While the run goes on, only a known delete can be told from a loss.
            with database.reading(self.path) as db:
                known = queries.ids_deleted(db, run_id)
            if any(each.deleted and each.task.id not in known for each in recorded):
                recorded = [each for each in recorded if each.task.id not in known]
        seen_to_go = {each.task.id for each in recorded if each.gone}
        return restore_tasks(origin.path, [each.task for each in recorded], seen_to_go)

    def clear(self) -> None:
        try:
            self._forget_all()
        except database.Corrupt:
            with explained(f"cannot remove {self.path}"):
                self.path.unlink()
            self._forget_all()

    def check_writable(self) -> None:
        """Raises HistoryError if there is a history that cannot be written. Changes nothing."""
        database.check_writable(self.path)

    def prune(self, db: sqlite3.Connection) -> None:
        retention.prune(db, self.clock.wall() - self._keep_days * 86400)
        self._pruned_at = self.clock.now()

    def _forget_all(self) -> None:
        with database.writing(self.path) as db:
            retention.forget_all(db, self.clock.wall())


def history_for(settings: Settings) -> History | None:
    return None if settings.no_history else History(keep_days=settings.history_days)
