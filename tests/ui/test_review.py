"""Reading an agent's changes, and sending it comments."""

import time

import pytest

from taskpanel.work.review import DiffLine, FileDiff, comments_message, diff_lines, quoted_for
from tests.support.agent_panes import keep_in_step
from tests.support.ledgers import put
from tests.support.panel import ON_BOARD, open_panel
from tests.support.repositories import Repository
from tests.support.working_agent import GIT, WorkingAgent

LIMITS = "import time\n\n@cache\ndef allow(user):\n    return `user` in seen  # @a.py"
FAILURE = "FAILED tests/test_a.py::test_one - assert 1\nFAILED tests/test_a.py::test_two\n"


@pytest.fixture
def agent(start_agent):
    agent = start_agent()
    agent.prompt("Limit the logins")
    agent.change("src/keys.py", "old = 1", "new = 1\nnew = 2")
    agent.change("src/limits.py", "", LIMITS)
    agent.change("tests/test_limits.py", "", "\n".join(f"line {n}" for n in range(1, 61)))
    agent.run("pytest -q", "9 passed in 0.01s")
    agent.rest("It is in.")
    return agent


def board(config, size=(70, 14), **settings):
    return open_panel(config, None, size, opening=ON_BOARD, **settings)


async def review(panel):
    await panel.until(lambda: panel.view.work)
    await panel.press("v")


def cursor(panel):
    """The line of the diff that the cursor is on."""
    parts = (part for line in panel.lines for part in line.split("│")[-1:])
    return next(" ".join(part[1:].split()) for part in parts if part.startswith("›"))


async def comment(panel, words):
    await panel.press("c", *words, "enter")


async def test_the_page_has_the_verdict_the_files_and_line_numbers(config, agent):
    async with board(config, (120, 20)) as panel:
        await review(panel)
        assert "3 files +67 −1" in panel.lines[0]
        assert "tests pass" in panel.lines[0]
        assert panel.lines[0].endswith("recorded edits")
        assert [line.split("│")[0].split() for line in panel.lines[1:4]] == [
            ["›src/keys.py", "+2", "−1"],
            ["src/limits.py", "+5", "−0"],
            ["tests/test_limits.py", "+60", "−0"],
        ]
        assert cursor(panel) == "1 -old = 1"
        await panel.press("]")
        assert cursor(panel) == "1 +import time"
        await panel.press("[", "[", "j")
        assert cursor(panel) == "2 +line 2"
        await panel.pilot.click(offset=(3, 2))
        assert cursor(panel) == "1 +import time"


@pytest.mark.parametrize("size", [(40, 8), (30, 5), (70, 14)])
async def test_the_files_name_and_the_cursor_are_always_in_view(config, agent, size):
    async with board(config, size) as panel:
        await review(panel)
        await panel.press("]", "]", *"j" * 29)
        assert cursor(panel) == "30 +line 30"
        assert "test_limits" in panel.lines[1]
        await comment(panel, "Why")
        assert (cursor(panel), "│ Why" in panel.text) == ("30 +line 30", True)


async def test_a_search_goes_from_match_to_match(config, agent):
    async with board(config) as panel:
        await review(panel)
        await panel.press("/", *"LINE 5", "enter")
        assert cursor(panel) == "5 +line 5"
        await panel.press("n", "n", "N")
        assert cursor(panel) == "50 +line 50"
        await panel.press("/", *"zzz")
        assert "Not found" in panel.text


async def test_comments_can_be_changed_removed_and_copied_and_outlast_the_page(config, agent):
    async with board(config) as panel:
        await review(panel)
        await comment(panel, "Keep it")
        await panel.press("j")
        await comment(panel, "Oops")
        await panel.press("x", "]", "j", "j")
        await comment(panel, "/no")
        await comment(panel, " cache")
        await panel.press("j", "j")
        await comment(panel, "Slow")
        await panel.press("k", "c", *"never", "escape", "escape", "v")
        assert "3 comments" in panel.lines[0]
        await panel.press("y")
        assert panel.app.clipboard == (
            "Please address these review comments:\n\n"
            "`src/keys.py:1` (removed) `old = 1`\nKeep it\n\n"
            "`src/limits.py:3` `@cache`\n/no cache\n\n"
            "`src/limits.py:5` ``return `user` in seen  #`` `@a.py`\nSlow"
        )
        agent.prompt("Something else")
        await panel.until(lambda: len(next(iter(panel.view.work.values())).turns) == 2)
        assert "3 comments" in panel.lines[0]
        agent.prompt(panel.app.clipboard)
        await panel.until(lambda: "comment" not in panel.lines[0])


async def test_a_comment_on_a_line_of_another_diff_can_still_be_removed(config, agent):
    agent.prompt("Go on")
    agent.change("other.py", "", "other")
    agent.rest("Done.")
    async with open_panel(config, None, (70, 14)) as panel:
        await review(panel)
        await panel.press("]")
        await comment(panel, "Keep it")
        await panel.press("escape", "G", "v")
        assert "src/limits.py" not in panel.text
        assert "Keep it" in panel.text
        await panel.press("G", "x")
        assert "Keep it" not in panel.text


@pytest.mark.parametrize("key", ["q", "ctrl+c"])
async def test_quitting_with_unsent_comments_asks_first(config, agent, key):
    async with board(config) as panel:
        await review(panel)
        await panel.press("c", *"Why", *(["enter", "escape"] if key == "q" else []), key)
        assert "1 comment has not been sent" in panel.text
        await panel.press("enter")
        assert panel.app.return_code is None
        await panel.press(key, "y")
        assert panel.app.return_code == 0


async def test_quitting_with_a_message_that_was_kept_for_later_asks_first(config, start_in_pane):
    start_in_pane()
    async with board(config) as panel:
        await panel.shows("m message")
        await panel.press("m", *"Later", "escape", "q")
        assert "1 message has not been sent" in panel.text
        await panel.press("c")
        assert (panel.app.clipboard, panel.app.return_code) == ("Later", 0)


async def test_comments_wait_for_a_busy_agent_and_go_once_they_have_arrived(config, start_in_pane):
    program = start_in_pane()
    program.order("change", "a.py", "one\x1b[2J\ttwo\u202e")
    async with board(config, (100, 24)) as panel:
        keep_in_step(panel.clock, program)
        await review(panel)
        await comment(panel, "Why")
        await panel.press("m")
        assert "Please address" not in panel.text
        program.order("rest")
        program.order("leave_in_box", "!")
        await panel.until(lambda: panel.view.agents[0].agent.state == "idle")
        panel.advance(2)
        await panel.press("m", "enter")
        assert "shell mode" in panel.words
        program.order("rest")
        await panel.press("escape")
        assert "1 comment" in panel.lines[0]
        await panel.press("m", "enter")
        assert program.prompts == [
            "Please address these review comments:\n\n`a.py:1` `one[2J two`\nWhy"
        ]
        assert "comment" not in panel.lines[0]


async def test_a_message_begins_with_the_failure_that_stands(config, start_in_pane):
    program = start_in_pane()
    program.order("run", "pytest -q @args", f"{FAILURE}2 failed in 0.01s", 1)
    async with board(config, (120, 24)) as panel:
        await panel.until(lambda: panel.view.work)
        await panel.press("m")
        assert "The command `pytest -q` `@args` failed." in panel.text
        assert "`tests/test_a.py::test_one`, `tests/test_a.py::test_two`" in panel.text


async def test_a_message_does_not_ask_for_a_finished_task_to_be_done(config, start_in_pane):
    folder = start_in_pane().read().list.ref.path
    put(folder, 3, "completed", subject="Rotate\tthe keys")
    put(folder, 4)
    async with board(config, (120, 24)) as panel:
        await panel.shows("1/2")
        await panel.press("enter")
        await panel.shows("details")
        await panel.press("/", *"Rotate", "enter", "j", "m")
        await panel.shows("About task #3 (Rotate the keys):")


@pytest.fixture
def repo(config):
    return Repository.create(config.parent / "shop", {"keys.py": "a\nb\n", "other.py": "x\n"})


async def test_the_counts_on_screen_are_those_of_the_net_change(config, repo):
    agent = WorkingAgent(config, repo.top).writes("keys.py", "a\nB\n").writes("keys.py", "a\nC\n")
    agent.writes("other.py", "y\n").writes("other.py", "x\n").rest("Done.")
    async with board(config, (100, 20)) as panel:
        await panel.shows("1 file +1 −1 · 1 uncommitted")
        await panel.press("v")
        assert "1 file +1 −1" in panel.lines[0]
        assert panel.lines[0].endswith("net change")


async def test_a_comment_follows_its_line_when_the_file_changes(config, repo):
    agent = WorkingAgent(config, repo.top).writes("keys.py", "a\nb\nc\n")
    async with board(config) as panel:
        await review(panel)
        await comment(panel, "Why")
        agent.writes("keys.py", "first\na\nb\nc\n")
        await panel.press("escape", "v")
        await panel.press("y")
        assert panel.app.clipboard.endswith("`keys.py:4` `c`\nWhy")


async def test_a_row_follows_a_commit_and_a_push_by_hand(config, repo, tmp_path):
    repo.git("clone", "-q", "--bare", ".", str(tmp_path / "origin"))
    repo.git("remote", "add", "origin", str(tmp_path / "origin"))
    agent = WorkingAgent(config, repo.top).writes("keys.py", "k\n").shell(f"{GIT} commit -qam K")
    agent.writes("other.py", "y\n").rest("Done.")
    async with board(config, (100, 6)) as panel:
        await panel.shows("1 uncommitted · 1 unpushed")
        repo.git("push", "-q", "origin", "main")
        await panel.until(lambda: "unpushed" not in panel.text or panel.advance(1))
        assert "1 uncommitted" in panel.text
        repo.git("commit", "-qam", "Mine", at=time.time() + 5)
        await panel.until(lambda: "uncommitted" not in panel.text or panel.advance(1))


async def test_each_row_names_the_other_agent_that_has_changed_a_file(config, repo):
    for number, text in enumerate(("one\n", "one\ntwo\n"), start=1):
        WorkingAgent(config, repo.top, number).writes("keys.py", text).rest("Done.")
    async with board(config, (70, 8)) as panel:
        await panel.shows("keys.py is also edited by agent-1")
        await panel.shows("keys.py is also edited by agent-2")
    async with open_panel(config, None, (70, 12)) as panel:
        await panel.shows("keys.py is also edited by agent-")
        await panel.press("v")
        assert "also changed by agent-" in panel.text


def test_gemini_gets_each_quoted_mention_escaped_but_not_the_users_own():
    message = comments_message({DiffLine("app/@a/b.py", "+", 1, "x = `y` @c"): "See @notes.md"})
    assert quoted_for("claude", message) == message
    assert quoted_for("gemini", message).endswith(
        "`app/\\@a/b.py:1` ``x = `y` `` `\\@c`\nSee @notes.md"
    )


def test_a_hunk_with_no_line_numbers_does_not_go_on_from_the_one_before():
    lines = diff_lines(FileDiff("a.py", "@@ -7 +7 @@\n+known\n@@\n+unknown\n"))
    assert [(e.number, e.text) for e in lines[1:]] == [(7, "known"), (0, ""), (0, "unknown")]
