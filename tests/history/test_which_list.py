"""A list that is given by the variable is named in no transcript."""

import json
import os

import pytest

from tests.support.agent_files import append, session_id
from tests.support.conversations import Conversation
from tests.support.ledgers import put


def touch(path, at):
    os.utime(path, (at, at))


def used(config, name, first, last, highest=None):
    """A list as the agent leaves it. With `highest`, it was reset at `last`."""
    folder = config / "tasks" / name
    touch(append(folder / ".lock", b""), first)
    if highest:
        touch(append(folder / ".highwatermark", b"%d" % highest), last)
    touch(folder, last)
    return folder


@pytest.fixture
def lists(history, caught_up):
    return lambda: caught_up() and [run.origin.name for run in reversed(history.runs())]


def test_its_files_prove_it(talk, config, lists):
    talk.create(7, "Ours")
    for name, subject in (("ours", "Ours"), ("theirs", "Theirs")):
        touch(put(config / "tasks" / name, 7, subject=subject), talk.at)
        used(config, name, 10, talk.at)
    assert lists() == ["ours"]


@pytest.mark.parametrize("mark", ["lock", "reset"])
def test_after_a_reset_the_times_of_its_marks_prove_it(talk, config, lists, mark):
    talk.create(1).work(1, 30)
    used(config, "ours", *((100, 900) if mark == "lock" else (10, talk.at + 5)), highest=9)
    used(config, "theirs", 10, 900, highest=9)
    assert lists() == ["ours"]


def test_it_is_the_only_list_that_could_have_held_the_tasks(talk, config, lists):
    talk.create(5).work(5, 30)
    used(config, "ours", 10, 900, highest=9)
    used(config, "later", 500, 900, highest=9)
    used(config, "earlier", 10, 50, highest=9)
    used(config, "shorter", 10, 900, highest=4)
    assert lists() == ["ours"]


@pytest.mark.parametrize("is_in_settings", [True, False])
def test_of_several_the_settings_choose_or_else_none_is_claimed(
    talk, config, lists, is_in_settings
):
    talk.create(5)
    for name in ("ours", "theirs"):
        used(config, name, 10, 900, highest=9)
    env = {"CLAUDE_CODE_TASK_LIST_ID": "ours"} if is_in_settings else {}
    append(talk.cwd / ".claude" / "settings.json", json.dumps({"env": env}).encode())
    assert lists() == ["ours" if is_in_settings else talk.session]


def test_a_session_that_used_its_own_list_is_not_given_another(talk, config, lists):
    talk.create(1).work(1, 30)
    for name in (talk.session, "theirs"):
        used(config, name, 100, talk.at + 5, highest=1)
    assert lists() == [talk.session]


def test_two_sessions_on_one_list_make_one_run(talk, config, history, caught_up):
    talk.create(1).create(2).work(1, 3)
    other = Conversation(config, talk.cwd, 200.0, session_id(2)).work(2, 3)
    used(config, "ours", 100, other.at + 5, highest=2)
    assert caught_up() == [("completed", ["Task 1", "Task 2"])]


def test_a_session_that_is_resumed_with_the_variable_changes_its_list(talk, config, lists):
    used(config, talk.session, 100, talk.create(1).work(1, 3).at + 5, highest=1)
    touch(put(config / "tasks" / "ours", 1, subject="New"), talk.wait(60).create(1, "New").at)
    used(config, "ours", talk.at, talk.at)
    assert lists() == [talk.session, "ours"]


def test_a_sessions_team_is_its_list_even_once_its_folder_is_gone(talk, lists):
    team = f"session-{talk.session[:8]}"
    spawned = {"status": "teammate_spawned", "team_name": team}
    talk.create(1).call("Agent", {}, spawned, [{"type": "text", "text": "Spawned successfully."}])
    talk.subagent("a", name="alice", teamName=team).work(1, 3)
    assert lists() == [team]


def test_a_subagent_writes_its_leads_list(talk, caught_up):
    talk.fields["teamName"] = "auth"
    talk.create(1).subagent("a").work(1, 3)
    assert caught_up() == [("completed", ["Task 1"])]
