from unittest import mock

import pytest
from textual import events

from tests.support.ledgers import on_disk, put, record
from tests.support.panel import open_panel


async def test_a_task_typed_in_one_burst_is_added_in_the_agents_shape(config, folder):
    async with open_panel(config) as panel:
        for character in "nxy [/b]":
            panel.app.post_message(events.Key(character.replace(" ", "space"), character))
        await panel.press("tab", *"why", "ctrl+s")
        await panel.shows("○ 1 xy [/b]")
        await panel.shows("Added task 1")
    assert on_disk(folder) == {"1": record(1, subject="xy [/b]", description="why")}


async def test_an_edit_keeps_what_the_agent_changed_meanwhile(config, folder):
    put(folder, 1, description="tab\there")
    async with open_panel(config) as panel:
        await panel.press("e", "!")
        put(folder, 1, "in_progress", description="The agent's", owner="api", extra=[1])
        await panel.press("enter")
        await panel.shows("Task 1!")
    agents = {"description": "The agent's", "owner": "api", "extra": [1]}
    assert on_disk(folder)["1"] == record(1, "in_progress", subject="Task 1!", **agents)


async def test_a_failed_save_keeps_the_typed_text_for_another_try(config, folder):
    put(folder, 1)
    async with open_panel(config) as panel:
        await panel.press("e", *"23")
        with mock.patch("os.replace", side_effect=OSError(28, "No space left on device")):
            await panel.press("enter")
        assert "No space left on device" in " ".join(panel.text.split())
        assert "Task 123" in panel.text
        await panel.press("4")
        assert "^S save" in panel.text
        await panel.press("enter")
    assert on_disk(folder)["1"]["subject"] == "Task 1234"


async def test_an_edited_description_keeps_its_tabs(config, folder):
    put(folder, 1, description="all:\n\tcc")
    async with open_panel(config) as panel:
        await panel.press("e", "tab")
        assert "    cc" in panel.text
        await panel.press("x", "ctrl+q", "ctrl+s")
    assert on_disk(folder)["1"]["description"] == "xall:\n\tcc"


async def test_a_long_subject_opens_at_its_end_where_typing_goes(config, folder):
    put(folder, 1, subject="word " * 20 + "last")
    async with open_panel(config, size=(40, 8)) as panel:
        await panel.press("e")
        await panel.shows("word last")


async def test_a_typed_owner_replaces_the_old_one(config, folder):
    put(folder, 1, owner="api")
    async with open_panel(config) as panel:
        await panel.press("o", *"qa", "enter")
    assert on_disk(folder)["1"]["owner"] == "qa"


async def test_a_list_whose_name_only_starts_as_typed_is_edited_once_picked(config, folder):
    put(folder, 1)
    async with open_panel(config, name="wo") as panel:
        await panel.press("s")
        assert "This list is a guess" in panel.text
        await panel.press("l", "enter")
        await panel.until(lambda: not panel.view.choice.is_near_miss)
        await panel.press("s", "i")
    assert on_disk(folder)["1"]["status"] == "in_progress"


async def test_a_task_with_no_subject_is_refused(config, folder):
    async with open_panel(config) as panel:
        await panel.press("n", "enter")
        assert "a task needs a subject" in panel.text
    assert not on_disk(folder)


async def test_status_assign_and_release(config, folder):
    put(folder, 1)
    put(folder, 2)
    async with open_panel(config) as panel:
        await panel.press("j", "j", "s", "i")
        await panel.press("o", *"qa", "enter")
        await panel.shows("@qa")
        assert on_disk(folder) == {"1": record(1), "2": record(2, "in_progress", owner="qa")}
        await panel.press("o", "backspace", "backspace", "enter")
        await panel.loses("@qa")
    assert not on_disk(folder)["2"].get("owner")


@pytest.mark.parametrize("answer", ["n", "enter", "escape"])
async def test_nothing_is_deleted_without_a_yes(config, folder, answer):
    put(folder, 1)
    async with open_panel(config) as panel:
        await panel.press("x", answer)
        assert "○ 1 Task 1" in panel.text
    assert on_disk(folder)


async def test_a_deleted_task_is_in_history_and_is_no_loss_to_warn_of(config, folder):
    put(folder, 1)
    async with open_panel(config) as panel:
        await panel.press("x", "y")
        await panel.shows("Waiting")
        await panel.until(lambda: panel.view.snapshot.departure or panel.advance(0.1))
        assert "vanished" not in panel.text
        (run,) = panel.history.runs()
        assert [each.task.subject for each in panel.history.tasks(run.id)] == ["Task 1"]
    assert not on_disk(folder)


async def test_read_only_has_no_keys_that_write(config, folder):
    put(folder, 1)
    async with open_panel(config, size=(60, 30), read_only=True) as panel:
        await panel.press("j")
        assert "edit" not in panel.text
        assert "new" not in panel.text
        for key in "nesoxDc":
            await panel.press(key)
            assert panel.lines[-2] == " ! This list is read-only"
        await panel.press("?", "pagedown", "pagedown")
        styles = {each.text: each.style for strip in panel.strips for each in strip}
        assert styles["set the status"] != styles["move down"]


async def test_a_guessed_list_is_not_edited(config, folder):
    put(folder, 1)
    async with open_panel(config, name=None) as panel:
        await panel.shows("not live")
        assert "edit" not in panel.text
        await panel.press("x")
        assert "This list is a guess: pick it with l to edit it" in panel.text
