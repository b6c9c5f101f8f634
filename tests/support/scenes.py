"""Each view of the panel on one fixed story. The snapshot tests and the screenshots share them."""

import os
from contextlib import asynccontextmanager

from taskpanel.demo import DESCRIPTION, LIST, PLAN, stage_others, stage_team
from taskpanel.history.archive import History
from taskpanel.history.model import Observation, Origin
from taskpanel.tasks.reading import task_from
from taskpanel.tasks.source import TaskReading
from taskpanel.text import timestamp
from taskpanel.vendors.claude.stand_in import StandIn
from tests.support.agent_files import append, line, session_id, transcript_path
from tests.support.ledgers import record
from tests.support.panel import NOON, open_panel, put_at
from tests.support.waiting import FakeClock

KEYS = {
    "list": [],
    "ascii": [],
    "all": ["a", *"jjjjjjj"],
    "details": ["enter"],
    "find": ["/", *"@data"],
    "filter": ["f", "f", "f"],
    "team": ["t"],
    "dependencies": ["d"],
    "lists": ["l"],
    "history": ["h"],
    "timeline": ["h", "j", "enter"],
    "restore": ["h", "r"],
    "help": ["?"],
    "edit": ["e"],
    "status": ["s"],
    "assign": ["o"],
    "delete": ["x"],
    "countdown": [],
    "finished": [],
    "unreadable": [],
    "waiting": [],
    "needs-you": [],
    "idle": [],
    "error": [],
    "subagents": [],
    "no-tasks": [],
    "called": [],
    "board": ["A"],
    "preview": ["A"],
    "turns": [],
    "failed": [],
    "diff": [*"jjj", "v"],
    "blockers": ["D"],
    "checklist": ["n"],
    "left-behind": [],
}
_SHOWN = {
    "waiting": "auth-rewrok",
    "no-tasks": None,
    "left-behind": None,
    "turns": "docs",
    "failed": "api",
    "diff": "api",
}
_CHECKLIST = "# Release\n- [x] Write the notes\n- [ ] Tag the commit\n- [ ] Publish\n"
# Task, minutes before noon, status and owner.
_STORY = (
    (1, 40, "in_progress", "api"),
    (2, 39, "in_progress", "qa"),
    (3, 38, "in_progress", "data"),
    (3, 15, "completed", "data"),
    (5, 14, "in_progress", "data"),
    (2, 9, "completed", "qa"),
    (1, 3, "completed", "api"),
    (4, 2, "in_progress", "api"),
)


def _fields(number):
    subject, active_form, _, waits = PLAN[number - 1]
    blocks = [str(other) for other, step in enumerate(PLAN, start=1) if number in step[3]]
    fields = {"subject": subject, "activeForm": active_form, "description": DESCRIPTION}
    fields |= {"blocks": blocks, "blockedBy": [str(each) for each in waits]}
    return fields | ({"metadata": {"priority": "high"}} if number == 4 else {})


def put_subagent(transcript, key, job, started):
    stem = transcript.with_suffix("") / "subagents" / f"agent-{key}"
    prompt = {"type": "user", "message": {"content": job}, "timestamp": timestamp(started)}
    append(stem.with_suffix(".jsonl"), line(cwd=str(transcript.parent), **prompt))
    append(stem.with_suffix(".meta.json"), line(description=job, requestShape="background"))


def _set_stage(name, config):
    home = config.parent
    if name in ("no-tasks", "left-behind"):
        lead = StandIn(config, 1, home / "shop", "shop", LIST, lambda: NOON, 20.5)
        lead.edit("auth/tokens.py")
        return
    lead = stage_team(config, home, lambda: NOON - 130)
    transcript = transcript_path(config, lead.cwd, lead.session)
    if name == "needs-you":
        lead.ask_to_run("npm publish")
    if name in ("idle", "error"):
        lead.rest()
    if name == "error":
        failure = {"isApiErrorMessage": True, "error": "rate_limit", "apiErrorStatus": 429}
        append(transcript, line(type="assistant", message={"id": "failed"}, **failure))
    if name == "subagents":
        put_subagent(transcript, "a", "Find every use of the old cookie", NOON - 95)
        put_subagent(transcript, "b", "Review the token format", NOON - 40)
    if name in ("board", "preview", "turns", "failed", "diff", "called", "lists"):
        stage_others(config, home, lambda: NOON)
        for at, folder in enumerate(sorted((config / "tasks").iterdir()), start=1):
            for path in folder.iterdir():
                os.utime(path, (NOON - 300 * at,) * 2)
    for number in range(1, len(PLAN) + 1):
        put_at(NOON - 3600, config / "tasks" / LIST, number, **_fields(number))
    put_at(NOON - 7200, config / "tasks" / "release-notes", 1, "completed")
    put_at(NOON - 7200, config / "tasks" / "release-notes", 2)
    put_at(NOON - 200_000, config / "tasks" / session_id(7), 1)
    old = {"type": "user", "cwd": str(home / "blog"), "gitBranch": "drafts", "message": {}}
    append(transcript_path(config, home / "blog", session_id(7)), line(**old))


def _remember(config, name, start, steps):
    """A past run, from (minutes after `start`, id, subject, status, owner)."""
    history = History(config.parent / "history.sqlite3", FakeClock(NOON))
    looks, last = [], {}
    for minutes, task_id, subject, status, owner in sorted(steps):
        at = start + 60 * minutes
        task = task_from(record(task_id, status, subject=subject, owner=owner))
        last[task_id] = TaskReading(task, at, at)
        looks.append(Observation(at, at, [last[task_id]], witnessed=True))
    looks.append(Observation(at + 5, at + 5, gone=list(last.values()), witnessed=True))
    history.record(Origin(name, config / "tasks" / name), looks)


def _remember_past_runs(config):
    jobs = (
        (1, "Profile the checkout", "api", 0, 12),
        (2, "Index the orders table", "data", 2, 31),
        (3, "Cache the price list", "api", 13, 40),
        (4, "Check the receipts", "qa", 32, 52),
    )
    steps = [(began, key, subject, "in_progress", who) for key, subject, who, began, _ in jobs]
    steps += [(ended, key, subject, "completed", who) for key, subject, who, _, ended in jobs]
    _remember(config, "checkout-speed", NOON - 90_000, steps)
    lost = [(0, 1, "Tune the ranking", "pending", "data"), (0, 2, "Index it", "pending", "data")]
    _remember(config, "search", NOON - 20_000, lost)


async def _tell_story(panel, folder):
    for number, minutes, status, owner in _STORY:
        put_at(NOON - 60 * minutes, folder, number, status, owner=owner, **_fields(number))
        await _read(panel, number, status)


async def _read(panel, number, status):
    await panel.until(lambda: panel.view.snapshot.table.get(str(number)).task.status == status)


async def _clear_conversation(panel, config):
    before = panel.view.choice.ref.path
    for number in (6, 8):
        put_at(NOON - 600, before, number, **_fields(number))
    await panel.shows("Add the logout route")
    await panel.until(lambda: panel.view.choice.agent.has_used_list)
    after = StandIn(config, 1, config.parent / "shop", "shop", LIST, lambda: NOON, 20.5)
    after.session = session_id(2)
    after.rest()
    await panel.shows("2 tasks left behind")


@asynccontextmanager
async def scene(name, config, size, **settings):
    _set_stage(name, config)
    _remember_past_runs(config)
    folder = config / "tasks" / LIST
    shown = _SHOWN.get(name, LIST)
    options = {"ascii": name == "ascii", "import_history": False, **settings}
    async with open_panel(config, shown, size, epoch=NOON, reset=True, **options) as panel:
        if shown == LIST:
            await _tell_story(panel, folder)
        if name == "left-behind":
            await _clear_conversation(panel, config)
        if name in ("countdown", "finished"):
            for number in range(4, len(PLAN) + 1):
                put_at(NOON - 60 + number, folder, number, "completed", **_fields(number))
            await panel.shows("Clearing in 5s")
        if name == "finished":
            await panel.shows_in_time("Finished")
        if name == "unreadable":
            (folder / "11.json").write_text("null")
            await panel.shows("holds null")
        if panel.view.choice.agent and name != "left-behind":
            await panel.until(lambda: panel.view.session)
        await panel.press(*KEYS[name])
        if name in ("board", "preview"):
            await panel.until(lambda: len(panel.view.work) == len(panel.view.agents))
            await panel.until(lambda: None not in [each.total for each in panel.view.agents])
        if name == "preview":
            await panel.press("j", "j")
        if name == "diff":
            await panel.shows("def allow")
            await panel.press(*"jjjc", *"Use a deque here.", "enter")
        if name == "checklist":
            await panel.paste(_CHECKLIST)
        yield panel
