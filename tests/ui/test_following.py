"""The panel as the list, and the agent, change under it."""

import json
import os
from unittest import mock

from taskpanel.operations.edits.editor import editor_outside_panel
from taskpanel.settings.model import Settings
from tests.support.archives import record_whole_list
from tests.support.ledgers import on_disk, put
from tests.support.panel import open_panel
from tests.support.platforms import native


def start_agent(config, session):
    (config / "sessions").mkdir(parents=True, exist_ok=True)
    path = config / "sessions" / f"{os.getpid()}.json"
    agent = {"pid": os.getpid(), "sessionId": session, "cwd": str(config.parent / "shop")}
    path.write_text(json.dumps(agent))
    return path


async def test_the_empty_screen_gives_way_to_a_list_that_did_not_exist(config, folder):
    async with open_panel(config) as panel:
        assert native("~/.claude/tasks/work") in panel.text
        assert "CLAUDE_CODE_ENABLE_TODO_TOOLS=1" in panel.text
        assert not config.exists()
        put(folder, 1)
        await panel.shows("Task 1")


async def test_a_finished_list_counts_down_is_cleared_and_is_in_history(config, folder):
    put(folder, 1, "completed", subject="Ship")
    async with open_panel(config, reset=True) as panel:
        await panel.shows("Clearing in 5s")
        panel.advance(3.5)
        await panel.shows("Clearing in 2s")
        assert on_disk(folder)
        await panel.shows_in_time("Finished 1 task, last: Ship")
        assert not on_disk(folder)
        await panel.press("h", "enter")
        assert "✓ 1 Ship" in panel.text


async def test_p_keeps_a_finished_list(config, folder):
    put(folder, 1, "completed")
    async with open_panel(config, reset=True) as panel:
        await panel.shows("Clearing in 5s")
        await panel.press("p")
        await panel.shows("Kept")
        panel.advance(60)
        await panel.press("p")
        await panel.shows("Clearing in 5s")
        assert on_disk(folder)


async def test_a_bad_file_is_named_holds_the_reset_and_hides_nothing_else(config, folder):
    put(folder, 1, "completed")
    (folder / "2.json").write_text("[]")
    async with open_panel(config, reset=True) as panel:
        await panel.shows("2.json: holds a list, not a task")
        assert "Not cleared: 2.json is unreadable" in panel.text
        assert "Task 1" in panel.text


async def test_a_corrupt_history_is_named_once_and_the_list_stays_live(config, folder, home):
    (home / "history.sqlite3").write_text("not a database" * 100)
    put(folder, 1, "completed")
    async with open_panel(config, reset=True, size=(100, 20)) as panel:
        await panel.shows_in_time("Not cleared: history is corrupt")
        assert panel.text.count("is corrupt") == 1
        put(folder, 2)
        await panel.shows("Task 2")
        assert len(on_disk(folder)) == 2


async def test_tasks_that_vanish_together_are_announced_and_restored(config, folder):
    put(folder, 1, "in_progress")
    put(folder, 2)
    before = on_disk(folder)
    async with open_panel(config) as panel:
        for path in folder.glob("*.json"):
            path.unlink()
        await panel.shows("Waiting")
        await panel.shows_in_time("2 unfinished tasks vanished")
        await panel.until(lambda: [run.outcome for run in panel.history.runs()] == ["unfinished"])
        put(config / "tasks" / "newer", 1)
        record_whole_list(panel.history, config / "tasks" / "newer")
        await panel.press("h", "r", "y")
        await panel.shows("Restored 2 tasks")
        await panel.loses("vanished")
        assert on_disk(folder) == before


async def test_the_panel_moves_with_its_agent_and_the_old_list_is_one_key_away(config):
    put(config / "tasks" / "first", 1, subject="Before")
    put(config / "tasks" / "second", 1, subject="After")
    start_agent(config, "first")
    async with open_panel(config, name=None) as panel:
        await panel.shows("Before")
        start_agent(config, "second")
        await panel.shows_in_time("After")
        await panel.press("b")
        await panel.shows("Before")
        await panel.press("b")
        await panel.shows("After")


async def test_a_task_stops_looking_alive_when_its_agent_goes(config, folder):
    put(folder, 1, "in_progress")
    session = start_agent(config, "work")
    async with open_panel(config) as panel:
        assert "⠋ 1" in panel.text
        panel.advance(3700)
        session.unlink()
        await panel.shows_in_time("agent gone")
        assert "⠋" not in panel.text
        assert "1h+" in panel.text
        assert "not live" in panel.lines[0]


async def test_picking_a_finished_list_shows_it_and_never_clears_it(config, folder):
    put(config / "tasks" / "old", 1, "completed", subject="Long done")
    (config / "tasks" / "empty").mkdir()
    async with open_panel(config, reset=True) as panel:
        await panel.press("l")
        assert "empty" not in panel.text
        await panel.press("enter")
        await panel.shows("Long done")
        assert "Clearing" not in panel.text


async def test_the_bell_rings_once_when_the_list_completes(config, folder):
    put(folder, 1)
    async with open_panel(config, bell=True) as panel:
        with mock.patch.object(panel.app._driver, "write") as write:
            put(folder, 1, "completed")
            await panel.shows("1/1")
            panel.advance(2)
            put(folder, 1, "completed", subject="Renamed")
            await panel.shows("Renamed")
        assert write.call_args_list.count(mock.call("\a")) == 1


async def test_no_color_leaves_every_mark_and_no_colour(config, folder, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    put(folder, 1, "in_progress", owner="api")
    async with open_panel(config) as panel:
        assert "⠋ 1 Task 1" in panel.text
        styles = [segment.style for strip in panel.strips for segment in strip]
        colors = [color for style in styles for color in (style.color, style.bgcolor) if color]
        assert all(color.is_default for color in colors)


async def test_tasks_that_a_command_deleted_are_no_loss(config, folder):
    for number in (1, 2, 3):
        put(folder, number)
    async with open_panel(config) as panel:
        editor = editor_outside_panel(panel.view.choice.ref, Settings(), panel.history)
        editor.delete("1")
        editor.delete("2")
        await panel.loses("Task 2")
        await panel.until(lambda: panel.view.snapshot.departure or panel.advance(0.05))
        await panel.until(lambda: panel.app.panel.memory.checked_loss and not panel.app.workers)
        assert "vanished" not in panel.text
