import itertools
import re

import pytest

from taskpanel.layout.glyphs import UNICODE
from tests.support.ledgers import on_disk, put
from tests.support.terminal import TASKPANEL


def test_it_follows_a_list_from_before_its_folder_exists_to_its_reset(start, config, folder):
    panel = start("work", "--bell", size=(40, 8))
    panel.shows("CLAUDE_CODE_ENABLE_TODO_TOOLS=1")
    assert not config.exists()
    put(folder, 1, "in_progress", activeForm="Writing list[str]")
    panel.shows("Writing list[str]")
    marks = set()
    panel.until(lambda: marks.add(panel.text.splitlines()[1][1]) or len(marks) > 3)
    put(folder, 1, "completed")
    panel.shows("Clearing in")
    panel.shows("Finished 1 task")
    assert on_disk(folder) == {}
    assert (folder / ".highwatermark").read_text() == "1"
    assert len(panel.rings) == 1


def all_frames(panel):
    """Each look of the screen, through one whole turn of the spinner in the first row."""
    screens = {}

    def look():
        screens[panel.text.splitlines()[1][1]] = panel.text
        return screens.keys() >= set(UNICODE.spinner)

    panel.until(look)
    return {frame: screens[frame] for frame in UNICODE.spinner}


def test_spinners_turn_and_nothing_else_changes(start, folder):
    put(folder, 1, "in_progress", activeForm="正在工作")
    panel = start("work", size=(40, 8))
    panel.shows("q quit")
    assert len({text.replace(frame, "*") for frame, text in all_frames(panel).items()}) == 1


def test_the_screen_moves_throughout_steady_writing(start, folder):
    put(folder, 1)
    panel = start("work")
    panel.shows("Task 1")
    numbers, seen = itertools.count(), set()

    def write_and_look():
        put(folder, 1, subject=f"Step {next(numbers)}")
        seen.update(re.findall(r"Step \d+", panel.text))
        return len(seen) >= 10

    panel.until(write_and_look)
    put(folder, 1, subject="The last step")
    panel.shows("The last step")


@pytest.mark.parametrize("env", [{}, {"COLUMNS": "200", "LINES": "60"}])
def test_it_reflows_when_the_pane_is_resized(start, folder, env):
    for number in range(1, 13):
        put(folder, number)
    panel = start("work", size=(80, 24), env=env)
    panel.shows("Task 12")
    panel.resize(30, 5)
    panel.shows("9 more")
    panel.resize(80, 24)
    panel.shows("Task 12")


def test_text_that_a_terminal_would_act_on_never_reaches_it(start, folder):
    put(folder, 1, subject="a\x1b]0;title\x07b\u202ec\x9b2Jd")
    panel = start("work")
    panel.shows("a]0;titlebc2Jd")
    assert panel.screen.title != "title"


@pytest.mark.parametrize(("env", "is_coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_only_the_terminals_own_palette_is_used(start, folder, env, is_coloured):
    put(folder, 1, "in_progress", owner="api")
    put(folder, 2, "completed")
    panel = start("work", env=env)
    panel.shows("q quit")
    all_frames(panel)
    cells = [cell for row in panel.screen.buffer.values() for cell in row.values()]
    assert {cell.bg for cell in cells} == {"default"}
    assert any(cell.fg != "default" for cell in cells) == is_coloured
    assert not re.search(rb"[\[;][34]8;", panel.output)


def test_kittys_keyboard_mode_is_not_asked_for(start, folder):
    put(folder, 1)
    panel = start("work")
    panel.shows("q quit")
    assert not re.search(rb"\x1b\[>\d+u", panel.output)


def test_ascii_writes_nothing_else(start, folder):
    put(folder, 1, "in_progress")
    put(folder, 2, "completed")
    panel = start("work", "--ascii")
    panel.shows("q quit")
    panel.type("\r")
    panel.shows("in progress")
    assert panel.output.isascii()


def test_with_stderr_sent_to_a_file_the_panel_stays_on_the_terminal(start, folder, home):
    put(folder, 1)
    panel = start(program=("sh", "-c", '"$0" work 2>log', TASKPANEL))
    panel.shows("Task 1")
    assert (home / "log").read_text() == ""


def test_the_demo_runs_and_leaves_the_users_folders_alone(start, home, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    panel = start("demo", size=(60, 10), env={"TMPDIR": str(scratch)})
    panel.shows("more")
    panel.shows("@api")
    panel.shows("✓")
    panel.type("q")
    assert panel.exit_status() == 0
    assert [*home.iterdir(), *scratch.iterdir()] == []
