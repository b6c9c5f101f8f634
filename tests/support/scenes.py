"""Each view of the panel on one fixed story. The snapshot tests and the screenshots share them."""

import json
import os
from contextlib import asynccontextmanager

from taskpanel.demo import DESCRIPTION, LIST, PLAN, TEAM
from taskpanel.history.archive import History
from taskpanel.history.model import Observation, Origin
from taskpanel.layout.glyphs import ASCII
from taskpanel.tasks.reading import task_from
from taskpanel.tasks.source import Sighting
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
}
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


def _set_stage(config):
    members = [{"name": name, "color": color} for name, color in TEAM.items()]
    agent = {"pid": os.getpid(), "sessionId": "lead", "cwd": str(config.parent / "shop")}
    side_files = {
        f"teams/{LIST}/config.json": {"name": LIST, "leadSessionId": "lead", "members": members},
        f"sessions/{os.getpid()}.json": agent,
    }
    for name, content in side_files.items():
        (config / name).parent.mkdir(parents=True)
        (config / name).write_text(json.dumps(content))
    for number in range(1, len(PLAN) + 1):
        put_at(NOON - 3600, config / "tasks" / LIST, number, **_fields(number))
    put_at(NOON - 7200, config / "tasks" / "release-notes", 1, "completed")
    put_at(NOON - 7200, config / "tasks" / "release-notes", 2)
    put_at(NOON - 200_000, config / "tasks" / "7c9e6679-7425-40de-944b-e07fc1f90ae7", 1)


def _remember(config, name, start, steps):
    """A past run, from (minutes after `start`, id, subject, status, owner)."""
    history = History(config.parent / "history.sqlite3", FakeClock(NOON))
    looks, last = [], {}
    for minutes, task_id, subject, status, owner in sorted(steps):
        at = start + 60 * minutes
        task = task_from(record(task_id, status, subject=subject, owner=owner))
        last[task_id] = Sighting(task, at, at)
        looks.append(Observation(at, at, [last[task_id]], witnessed=True))
    looks.append(Observation(at + 5, at + 5, gone=list(last.values())))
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
    _remember(config, "search", NOON - 20_000, [(0, 1, "Tune the ranking", "pending", "data")])


async def _tell_story(panel, folder):
    for number, minutes, status, owner in _STORY:
        put_at(NOON - 60 * minutes, folder, number, status, owner=owner, **_fields(number))
        await _read(panel, number, status)


async def _read(panel, number, status):
    await panel.until(lambda: panel.app.view.snapshot.table.get(str(number)).task.status == status)


@asynccontextmanager
async def scene(name, config, size):
    _set_stage(config)
    _remember_past_runs(config)
    folder = config / "tasks" / LIST
    shown = "auth-rewrok" if name == "waiting" else LIST
    options = {"glyphs": ASCII} if name == "ascii" else {}
    async with open_panel(config, shown, size, epoch=NOON, reset=True, **options) as panel:
        if name != "waiting":
            await _tell_story(panel, folder)
        if name in ("countdown", "finished"):
            for number in range(4, len(PLAN) + 1):
                put_at(NOON - 60 + number, folder, number, "completed", **_fields(number))
            await panel.shows("Clearing in 5s")
        if name == "finished":
            await panel.shows_in_time("Finished")
        if name == "unreadable":
            (folder / "11.json").write_text("null")
            await panel.shows("holds null")
        if name in ("details", "edit", "status", "assign", "delete"):
            await panel.press("/", *"#4", "enter", "j", "escape")
        await panel.press(*KEYS[name])
        yield panel
