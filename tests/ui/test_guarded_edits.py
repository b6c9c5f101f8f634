"""No edit goes to another task than the one that was seen, and no typed text is lost."""

import shutil
import threading
from unittest import mock

import pytest

from taskpanel.operations.edits.editor import ListEditor
from taskpanel.store.view import Phase
from tests.support.agent_files import session_id
from tests.support.ledgers import on_disk, put, record
from tests.support.panel import open_panel

CHECKLIST = "# Plan\r\n- [x] One\r\n- [ ] Two\r\n  Why two\r\n"


@pytest.mark.parametrize(
    ("before", "after"), [("x", ["y"]), ("s", ["c"]), ("e!", ["enter"]), ("oq", ["enter"])]
)
async def test_a_task_that_took_the_id_meanwhile_is_left_alone(config, folder, before, after):
    put(folder, 1)
    async with open_panel(config) as panel:
        await panel.press(*before)
        shutil.rmtree(folder)
        put(folder, 1, subject="Newcomer")
        await panel.press(*after)
        assert "task 1 is now another task" in panel.words
    assert on_disk(folder) == {"1": record(1, subject="Newcomer")}


async def test_an_edit_of_a_task_that_has_gone_can_become_a_new_task(config, folder):
    put(folder, 1, description="Why")
    put(folder, 2)
    async with open_panel(config) as panel:
        await panel.press("e", "!")
        (folder / "1.json").unlink()
        await panel.press("enter")
        assert "Save again to add yours as a new task" in panel.words
        await panel.press("enter")
    assert on_disk(folder)["3"] == record(3, subject="Task 1!", description="Why")


async def test_what_the_agent_added_to_a_description_joins_the_users_text(config, folder):
    put(folder, 1, description="Old")
    async with open_panel(config) as panel:
        await panel.press("e", "tab", *"My ")
        put(folder, 1, description="Old\nAdded")
        await panel.press("ctrl+s")
        assert "description of task 1 changed meanwhile" in panel.words
        assert on_disk(folder)["1"]["description"] == "Old\nAdded"
        await panel.press("ctrl+s")
    assert on_disk(folder)["1"]["description"] == "My Old\nAdded"


async def test_a_rewritten_description_is_shown_before_it_is_replaced(config, folder):
    put(folder, 1, description="Old")
    async with open_panel(config) as panel:
        await panel.press("e", "tab", "x")
        put(folder, 1, description="The agent's")
        await panel.press("ctrl+s")
        assert "It is now: The agent's" in panel.words
        await panel.press("ctrl+s")
    assert on_disk(folder)["1"]["description"] == "xOld"


async def test_text_typed_during_a_save_stays_in_the_form(config, folder):
    may_finish, create = threading.Event(), ListEditor.create

    def slow_create(*arguments, **fields):
        may_finish.wait(30)
        return create(*arguments, **fields)

    async with open_panel(config) as panel:
        with mock.patch.object(ListEditor, "create", slow_create):
            await panel.pilot.press("n", "a", "enter", "b")
            may_finish.set()
            await panel.shows("what you typed meanwhile")
        await panel.press("enter")
    assert on_disk(folder) == {"1": record(1, subject="ab")}


@pytest.mark.parametrize("key", ["ctrl+c", "escape"])
async def test_typed_text_is_given_up_only_when_asked_twice(config, folder, key):
    async with open_panel(config) as panel:
        await panel.press("n", "a", key)
        assert "Not saved yet" in panel.text
        await panel.press("b", key)
        assert "ab" in panel.text
        assert panel.app.return_code is None
        await panel.pilot.press(key)
        await panel.until(lambda: panel.app.return_code == 0 or "Waiting" in panel.text)
    assert not on_disk(folder)


@pytest.mark.parametrize("key", "enxs")
async def test_no_reset_runs_under_a_form_or_a_question(config, folder, key):
    put(folder, 1, "completed")
    async with open_panel(config, reset=True) as panel:
        await panel.press(key)
        await panel.until(lambda: panel.view.snapshot.reset.phase is Phase.HELD)
        panel.advance(60)
        await panel.press("escape")
        await panel.shows("Clearing in 5s")
        assert on_disk(folder)


@pytest.mark.parametrize(("answer", "blockers"), [("y", []), ("c", ["1"])])
async def test_a_pasted_checklist_becomes_tasks_that_one_key_undoes(
    config, folder, answer, blockers
):
    async with open_panel(config) as panel:
        await panel.press("n")
        await panel.paste(CHECKLIST)
        await panel.press(answer)
        await panel.shows("Added 2 tasks")
        assert on_disk(folder)["1"]["status"] == "completed"
        assert on_disk(folder)["2"] == record(
            2, subject="Two", description="Why two", blockedBy=blockers
        )
        await panel.press("u")
        await panel.shows_in_time("Waiting")
        assert not on_disk(folder)


async def test_a_paste_as_one_task_keeps_every_line(config, folder):
    async with open_panel(config) as panel:
        await panel.press("n")
        await panel.paste("First\rsecond\rthird")
        await panel.press("o", "enter")
        await panel.shows("○ 1 First")
        await panel.press("e")
        await panel.paste("!\nfourth")
        await panel.press("enter")
    assert on_disk(folder)["1"] == record(1, subject="First!", description="second\nthird\nfourth")


async def test_dependencies_are_added_removed_and_refused_if_circular(config, folder):
    for number in (1, 2, 3):
        put(folder, number)
    async with open_panel(config) as panel:
        await panel.press("D", *"2, #3", "enter")
        await panel.shows("blocked by 2 3")
        await panel.press("D", "home", "delete", "enter")
        await panel.shows("blocked by 3")
        await panel.press("G", "D", "1", "enter")
        assert "Not saved" in panel.text
    assert [on_disk(folder)[key]["blocks"] for key in "123"] == [[], [], ["1"]]


async def test_u_brings_back_a_deleted_task_but_not_over_a_later_change(config, folder):
    put(folder, 1)
    put(folder, 2)
    async with open_panel(config) as panel:
        await panel.press("u")
        assert "There is no edit to undo" in panel.text
        await panel.press("x", "y")
        await panel.loses("○ 1 Task 1")
        await panel.press("u")
        await panel.shows("○ 1 Task 1")
        assert on_disk(folder)["1"] == record(1)
        await panel.press("g", "s", "i")
        put(folder, 1, "completed")
        await panel.press("u")
        assert "Not undone: task 1 has changed since" in panel.text
    assert on_disk(folder)["1"]["status"] == "completed"


async def test_a_delete_in_one_list_hides_no_loss_in_another(config, folder):
    other = config / "tasks" / "other"
    put(folder, 1, "completed")
    put(folder, 2)
    put(other, 2, subject="Theirs")
    async with open_panel(config) as panel:
        await panel.press("G", "x", "y")
        panel.app.panel.follower.browse(panel.view.choice.ref._replace(name="other", path=other))
        await panel.shows("Theirs")
        assert "Deleted" not in panel.text
        assert "undo" not in panel.text
        (other / "2.json").unlink()
        await panel.shows_in_time("1 unfinished task vanished")


async def test_one_key_carries_over_what_a_cleared_conversation_left(config, start_agent):
    agent = start_agent()
    put(agent.list_folder, 1, "completed")
    put(agent.list_folder, 2, subject="Open")
    async with open_panel(config, None) as panel:
        agent.session = session_id(9)
        agent.rest()
        await panel.shows("1 task left behind: c carries over")
        assert "CLAUDE_CODE" not in panel.text
        await panel.press("c")
        await panel.shows_in_time("○ 1 Open")
        assert "left behind" not in panel.text
    assert on_disk(config / "tasks" / session_id(9)) == {"1": record(1, subject="Open")}
