"""Simulates agents in a scratch home for the demo. Their team writes a real ledger."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from taskpanel.errors import TaskpanelError
from taskpanel.history.archive import History
from taskpanel.ledger.finding import config_folder
from taskpanel.ledger.reader import LedgerReader, read_once
from taskpanel.ledger.writer import LedgerWriter
from taskpanel.settings.model import Settings
from taskpanel.tasks.plain import PlainTask, Status
from taskpanel.tasks.table import Group
from taskpanel.vendors.claude.stand_in import StandIn

LIST = "auth-rework"
TEAM = {"api": "blue", "data": "green", "qa": "purple"}
BEAT_SECONDS = 0.4
_BEATS_AT_REST, _BEATS_PER_EDIT, _BEATS_WAITING = 8, 10, 12
_KEPT = ("TERM", "COLORTERM", "NO_COLOR", "LANG", "LC_", "TZ", "PATH", "SYSTEMROOT", "TEXTUAL")

# Subject, active form, beats of work, and the earlier steps that block it.
PLAN = (
    ("Pick a token format", "Picking a token format", 6, ()),
    ("Map the login flows", "Mapping the login flows", 9, ()),
    ("Back up the session table", "Backing up the session table", 4, ()),
    ("Write the token refresh", "Writing the token refresh", 12, (1,)),
    ("Migrate the session table", "Migrating the session table", 10, (3,)),
    ("Add the logout route", "Adding the logout route", 50, (2,)),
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
_FILES = (
    "auth/tokens.py",
    "auth/refresh.py",
    "db/schema.sql",
    "auth/keys.py",
    "tests/test_login.py",
)
_LIMITS = """\
def allow(user, now):
    recent = [at for at in attempts[user] if now - at < 60]
    attempts[user] = [*recent, now]
    return len(recent) < MOST_PER_MINUTE
"""
_TEST_COMMAND = "pytest -q 2>&1 | tail -3"
_PASSED = "41 passed in 2.10s"
_FAILED = """\
FAILED tests/test_login.py::test_expiry
FAILED tests/test_login.py::test_clock_skew
2 failed, 41 passed in 2.31s"""
_REFRESH = """\
def refresh(token, now):
    claims = verify(token)
    if claims.expires > now + CLOCK_SKEW:
        raise Expired(claims.user)
    return sign(claims.user, expires=now + LIFETIME)
"""
_WRONG_CHECK = "    if claims.expires > now + CLOCK_SKEW:"
_RIGHT_CHECK = "    if claims.expires + CLOCK_SKEW < now:"
_FIX, _FIX_BEATS = "Fix the expiry check", 35
# The file that a task changes, its old and new text or how many lines, and what the tests print.
_CHANGES: dict[str, tuple[str, tuple[str, str] | int, str | None]] = {
    "Pick a token format": ("auth/tokens.py", 48, _PASSED),
    "Map the login flows": ("docs/flows.md", 30, None),
    "Migrate the session table": ("db/schema.sql", 12, None),
    "Write the token refresh": ("auth/refresh.py", ("", _REFRESH), _FAILED),
    _FIX: ("auth/refresh.py", (_WRONG_CHECK, _RIGHT_CHECK), "43 passed in 2.24s"),
    "Add the logout route": ("auth/logout.py", 23, "46 passed in 2.40s"),
}


@contextmanager
def simulated_machine(rows: int) -> Iterator[tuple[Settings, Path, History]]:
    """Runs simulated agents, and yields the settings, project folder and history to show.

    The team's list is longer than `rows`, so that truncation shows.
    """
    # Only the terminal's variables stay, as any other could lead us to the user's real agents.
    kept = {name: value for name, value in os.environ.items() if name.startswith(_KEPT)}
    scratch = TemporaryDirectory(prefix="taskpanel-demo-")
    with scratch as folder, patch.dict(os.environ, kept, clear=True):
        home = Path(folder).resolve()
        os.environ.update(HOME=folder, USERPROFILE=folder, TASKPANEL_STATE_DIR=str(home / "state"))
        config = config_folder()
        team = stage_team(config, home)
        stage_others(config, home)
        beats = _with_interruptions(work(config / "tasks" / LIST, rows, team), team)
        stopping = threading.Event()

        def keep_time() -> None:
            while not stopping.wait(BEAT_SECONDS):
                next(beats)

        next(beats)
        thread = threading.Thread(target=keep_time, name="taskpanel-demo", daemon=True)
        thread.start()
        try:
            yield Settings(import_history=False), team.cwd, History(home / "history.sqlite3")
        finally:
            stopping.set()
            thread.join()


def stage_team(config: Path, home: Path, wall: Callable[[], float] = time.time) -> StandIn:
    lead = StandIn(config, 1, home / "shop", "shop", LIST, wall)
    lead.lead_team(LIST, TEAM)
    lead.edit(_FILES[0])
    return lead


def stage_others(config: Path, home: Path, wall: Callable[[], float] = time.time) -> None:
    """Makes the simulated agents of other projects, which the board shows."""
    api = StandIn(config, 2, home / "api", "api", "main", wall, 24 * 60 + 1)
    api.prompt("Add rate limits to the login")
    _stage_list(api, ("List the routes", "Pick the limits", "Add rate limits", "Load-test"), 2)
    api.change("src/limits.py", "def allow(user):\n    return True", _LIMITS)
    api.change("src/settings.py", "MOST_PER_MINUTE = None", "MOST_PER_MINUTE = 5")
    api.change("tests/test_limits.py", "", "def test_sixth_try():\n    assert not allow(ANN, 6)")
    api.run(_TEST_COMMAND, _FAILED)
    api.spend(10 * 60)
    api.rest("2 tests still fail. Shall I go on?")

    site = StandIn(config, 3, home / "site", "site", "footer", wall, 2 * 60 + 1)
    _stage_list(site, ("Draw the footer", "Fix the footer", "Check the links"), 1)
    site.ask_question("Which footer should the blog get?")

    # Like most sessions, this one keeps no list.
    docs = StandIn(config, 4, home / "docs", "docs", "main", wall, 31 * 60)
    docs.prompt("Add a search box to the guide")
    docs.spend(6 * 60)
    _change(docs, "site/search.py", 54, _PASSED)
    docs.rest("The search box is in.")
    docs.prompt("Why is the build slow?")
    docs.spend(2 * 60)
    docs.rest("It resizes every image each time. A cache would fix that.")
    docs.spend(20 * 60)
    docs.prompt("Add the cache")
    _change(docs, "site/images.py", 20, None)
    docs.edit("site/build.py")


def _stage_list(agent: StandIn, subjects: Sequence[str], done: int) -> None:
    writer = LedgerWriter(agent.list_folder)
    for at, subject in enumerate(subjects):
        status: Status = "completed" if at < done else "in_progress" if at == done else "pending"
        task = writer.update(writer.create(subject).id, status=status)
        if status == "in_progress":
            agent.set_status(task.id, status)


def _change(agent: StandIn, path: str, edit: tuple[str, str] | int, output: str | None) -> None:
    if isinstance(edit, int):
        edit = "# To do\npass", "\n".join(f"step_{at} = {at}" for at in range(1, edit + 1))
    agent.change(path, *edit)
    if output:
        agent.run(_TEST_COMMAND, output)


def _finish(lead: StandIn, writer: LedgerWriter, task: PlainTask) -> dict[str, int]:
    """Completes a task. If its tests fail, this starts a fix and returns its steps, by its id."""
    if change := _CHANGES.get(task.subject):
        lead.set_status(task.id, "in_progress")
        _change(lead, *change)
        lead.set_status(task.id, "completed")
    writer.update(task.id, status="completed")
    if not change or change[2] != _FAILED:
        return {}
    fix = writer.create(_FIX, active_form="Fixing the expiry check")
    writer.claim(fix.id, task.owner or "api")
    return {fix.id: _FIX_BEATS}


def _with_interruptions(beats: Iterator[None], lead: StandIn) -> Iterator[None]:
    """Yields the steps of `beats` for ever, while the lead edits files and pauses at prompts."""
    while True:
        for at, path in enumerate(_FILES):
            lead.edit(path)
            yield from islice(beats, _BEATS_PER_EDIT)
            if not at:
                lead.ask_to_run("npm publish")
                yield from [None] * _BEATS_WAITING


def work(folder: Path, rows: int, lead: StandIn) -> Iterator[None]:
    """Simulates the team's work, and yields after each step. After a reset, it starts again."""
    while True:
        writer = LedgerWriter(folder)
        beats_left = _plan(writer, rows)
        yield
        while (table := read_once(LedgerReader(folder))[0]).total:
            running = [entry.task for entry in table.groups[Group.RUNNING]]
            # The user may be editing the same list, so any step can be refused.
            for task in running:
                beats_left[task.id] = beats_left.get(task.id, 6) - 1
                if beats_left[task.id] <= 0:
                    with suppress(TaskpanelError):
                        beats_left |= _finish(lead, writer, task)
            ready = [entry.task for entry in table.groups[Group.READY]]
            idle = [name for name in TEAM if all(task.owner != name for task in running)]
            for task, name in zip(ready, idle, strict=False):
                with suppress(TaskpanelError):
                    writer.claim(task.id, task.owner or name)
            yield
        yield from [None] * _BEATS_AT_REST


def _plan(writer: LedgerWriter, rows: int) -> dict[str, int]:
    """Creates at least `rows` tasks, and returns how many steps each takes, by its id."""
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
