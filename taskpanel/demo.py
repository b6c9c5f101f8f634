"""A simulated team that works through a scratch ledger with the real, locked writer."""

import json
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path

from taskpanel.errors import TaskpanelError
from taskpanel.history.archive import History
from taskpanel.ledger.once import read_once
from taskpanel.ledger.reader import LedgerReader
from taskpanel.ledger.writer import LedgerWriter
from taskpanel.tasks.table import Group

LIST = "auth-rework"
TEAM = {"api": "blue", "data": "green", "qa": "purple"}
_BEAT_SECONDS = 0.4
_BEATS_AT_REST = 8

# Subject, active form, beats of work, and the earlier steps that it waits on.
PLAN = (
    ("Pick a token format", "Picking a token format", 6, ()),
    ("Map the login flows", "Mapping the login flows", 9, ()),
    ("Back up the session table", "Backing up the session table", 4, ()),
    ("Write the token refresh", "Writing the token refresh", 16, (1,)),
    ("Migrate the session table", "Migrating the session table", 20, (3,)),
    ("Add the logout route", "Adding the logout route", 8, (2,)),
    ("Rotate signing keys", "Rotating signing keys", 8, (4, 5)),
    ("翻译登录页面", "正在翻译登录页面", 6, (2,)),
    ("Fix list[str] in [/api]", "Fixing list[str] in [/api]", 6, ()),
    ("Load-test the login", "Load-testing the login", 8, (6, 7)),
)
DESCRIPTION = """\
Part of the move from sessions to **signed tokens**.

- Keep `POST /login` working for old clients
- Cover expiry and clock skew in the tests
"""
_ROUTES = ("users", "teams", "billing", "search", "uploads", "reports", "alerts", "exports")


@contextmanager
def simulated_team(rows: int) -> Iterator[tuple[Path, str, History]]:
    """Its list is longer than `rows`, so that truncation shows in a pane of any size."""
    with tempfile.TemporaryDirectory(prefix="taskpanel-demo-") as scratch:
        config = Path(scratch)
        roster = config / "teams" / LIST / "config.json"
        roster.parent.mkdir(parents=True)
        members = [{"name": name, "color": color} for name, color in TEAM.items()]
        roster.write_text(json.dumps({"name": LIST, "members": members}))
        beats = work(config / "tasks" / LIST, rows)
        stopping = threading.Event()

        def keep_time() -> None:
            while not stopping.wait(_BEAT_SECONDS):
                next(beats)

        next(beats)
        thread = threading.Thread(target=keep_time, name="taskpanel-demo", daemon=True)
        thread.start()
        try:
            yield config, LIST, History(config / "history.sqlite3")
        finally:
            stopping.set()
            thread.join()


def work(folder: Path, rows: int) -> Iterator[None]:
    """Yields after each beat, for ever. Once the list has been reset, the team starts again."""
    writer = LedgerWriter(folder)
    while True:
        beats_left = _plan(writer, rows)
        yield
        while (table := read_once(LedgerReader(folder))[0]).total:
            running = [entry.task for entry in table.groups[Group.RUNNING]]
            # The user may be editing the same list, so any step can be refused.
            for task in running:
                beats_left[task.id] = beats_left.get(task.id, 6) - 1
                if beats_left[task.id] <= 0:
                    with suppress(TaskpanelError):
                        writer.update(task.id, status="completed")
            ready = [entry.task for entry in table.groups[Group.READY]]
            idle = [name for name in TEAM if all(task.owner != name for task in running)]
            for task, name in zip(ready, idle, strict=False):
                with suppress(TaskpanelError):
                    writer.claim(task.id, task.owner or name)
            yield
        yield from [None] * _BEATS_AT_REST


def _plan(writer: LedgerWriter, rows: int) -> dict[str, int]:
    """Create the tasks, and say how many beats each takes."""
    beats: dict[str, int] = {}
    for subject, active_form, count, waits in PLAN:
        blockers = [list(beats)[step - 1] for step in waits]
        task = writer.create(
            subject, description=DESCRIPTION, active_form=active_form, blocked_by=blockers
        )
        beats[task.id] = count
    for at, route in enumerate(islice(cycle(_ROUTES), max(rows - len(PLAN), 0))):
        path = f"/v{at // len(_ROUTES) + 1}/{route}"
        task = writer.create(f"Check tokens on {path}", active_form=f"Checking tokens on {path}")
        beats[task.id] = 1
    return beats
