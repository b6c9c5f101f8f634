import pytest
from textual import events

from tests.support.ledgers import put
from tests.support.panel import open_panel


def fill(folder, count):
    for number in range(1, count + 1):
        put(folder, number)


@pytest.mark.parametrize("size", [(30, 5), (40, 8)])
async def test_each_of_26_tasks_is_reachable_by_keyboard(config, folder, size):
    fill(folder, 26)
    async with open_panel(config, size=size) as panel:
        for number in range(1, 27):
            await panel.press("j" if number % 2 else "down")
            assert panel.current.endswith(f"Task {number}")
        await panel.press("k", "up")
        assert panel.current.endswith("Task 24")
        await panel.press("g")
        assert panel.current.endswith("Task 1")


async def test_a_shows_all_and_then_fewer_again(config, folder):
    fill(folder, 26)
    async with open_panel(config, size=(40, 8)) as panel:
        assert "21 more: 21 pending" in panel.text
        await panel.press("a", "G")
        assert "22-26 of 26" in panel.text
        await panel.press("a")
        assert [line.split()[-1] for line in panel.lines[1:6]] == ["1", "2", "3", "4", "26"]


async def test_the_cursor_stays_on_its_task_as_rows_move(config, folder):
    fill(folder, 20)
    async with open_panel(config, size=(40, 8)) as panel:
        await panel.press("j", "j")
        assert panel.lines.index(panel.current) == 2
        put(folder, 15, "in_progress")
        await panel.shows("Task 15")
        assert panel.current.endswith("Task 2")
        assert panel.lines.index(panel.current) == 3


async def test_a_click_picks_a_row_a_second_opens_it_and_the_wheel_moves(config, folder):
    fill(folder, 5)
    async with open_panel(config) as panel:
        await panel.pilot.click(offset=(8, 3))
        await panel.until(lambda: panel.current.endswith("Task 3"))
        wheel = events.MouseScrollDown(None, 8, 3, 0, 0, 0, False, False, False, 8, 3)
        panel.app.post_message(wheel)
        await panel.until(lambda: panel.current.endswith("Task 4"))
        await panel.pilot.click(offset=(8, 4))
        await panel.shows("Task 4, ready to start")


async def test_a_resize_reflows(config, folder):
    fill(folder, 10)
    async with open_panel(config, size=(80, 20)) as panel:
        assert "Task 10" in panel.text
        await panel.pilot.resize_terminal(30, 5)
        await panel.shows("7 more")
        await panel.pilot.resize_terminal(80, 20)
        await panel.shows("Task 10")


@pytest.mark.parametrize("size", [(1, 1), (8, 2), (12, 3)])
async def test_a_sliver_of_a_pane_survives_every_view(config, folder, size):
    fill(folder, 4)
    async with open_panel(config, size=size) as panel:
        await panel.press("j", "enter", "tab", "t", "d", "a", "?", "escape", "l", "escape", "h")
        await panel.press("escape", "escape")
        await panel.pilot.resize_terminal(40, 8)
        await panel.shows("Task 4")


async def test_letters_typed_into_a_search_are_not_commands(config, folder):
    fill(folder, 3)
    put(folder, 4, subject="quad?")
    async with open_panel(config) as panel:
        for character in "/quad?":
            panel.app.post_message(events.Key(character, character))
        await panel.shows("/quad?")
        assert "Task 1" not in panel.text
        await panel.press("x")
        assert "No task matches" in panel.text
        await panel.press("backspace", "enter", "enter")
        assert "Task 4, ready" in panel.text
        await panel.press("escape", "escape")
        assert "Task 1" in panel.text


async def test_escape_glued_to_the_next_key_counts_as_both(config, folder):
    fill(folder, 3)
    async with open_panel(config) as panel:
        await panel.press("?")
        panel.app.post_message(events.Key("alt+f", "f"))
        await panel.shows("Only open")


async def test_the_search_has_a_cursor_that_moves(config, folder):
    put(folder, 1, subject="Fix the login")
    put(folder, 2, subject="Fix the logo")
    async with open_panel(config) as panel:
        await panel.press("/", *"logn", "left", "i")
        assert panel.lines[-2] == " /login"
        (cursor,) = (each for each in panel.strips[-2] if each.style and each.style.reverse)
        # Any colour of our own could hide it on a light or a dark terminal.
        assert (cursor.text, cursor.style.color.is_default) == ("n", True)
        assert "logo" not in panel.text
        await panel.press("end", "ctrl+w")
        await panel.paste("[the] logo")
        await panel.press("home", "delete", "right", "right", "right", "delete", "enter")
        assert panel.lines[-2] == " /the logo"
        assert "login" not in panel.text
        await panel.press("/", "backspace")
        assert panel.lines[-2] == " /the log"
        await panel.press("escape")
        assert "/the" not in panel.text


async def test_one_key_cycles_the_filters(config, folder):
    put(folder, 1, "completed")
    put(folder, 2, "in_progress")
    put(folder, 3)
    put(folder, 4, blockedBy=["3"])
    async with open_panel(config) as panel:
        for expected in ("234", "3", "4", "1234"):
            await panel.press("f")
            assert "".join(n for n in "1234" if f"Task {n}" in panel.text) == expected


@pytest.mark.parametrize(("width", "list_stays"), [(60, False), (120, True)])
async def test_details_stand_beside_the_list_or_replace_it_and_stay_live(
    config, folder, width, list_stays
):
    fill(folder, 2)
    async with open_panel(config, size=(width, 14)) as panel:
        await panel.press("enter")
        assert ("Task 2" in panel.text) == list_stays
        put(folder, 1, description="New words")
        await panel.shows("New words")
        (folder / "1.json").unlink()
        await panel.shows("Task 1 has left the list")


async def test_details_jump_to_a_blocker_and_back(config, folder):
    put(folder, 1, blockedBy=["2"])
    put(folder, 2, blocks=["1"])
    async with open_panel(config) as panel:
        await panel.press("enter", "tab", "enter")
        assert "Task 2, ready to start" in panel.text
        await panel.pilot.click(offset=(8, panel.lines.index(" Blocks") + 1))
        await panel.shows("Task 1, blocked")


@pytest.mark.parametrize("keys", [["q"], ["ctrl+c"], ["?", "q"], ["n", "ctrl+c"]])
async def test_quitting(config, folder, keys):
    fill(folder, 1)
    async with open_panel(config) as panel:
        await panel.pilot.press(*keys)
        assert panel.app.return_code == 0
