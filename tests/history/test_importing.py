import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from taskpanel.agents.transcripts.vendor import Vendor
from taskpanel.history import database, importing, retention
from taskpanel.history.archive import History
from taskpanel.history.importing import catch_up
from taskpanel.settings.model import Settings
from taskpanel.system import json_lines
from taskpanel.system.json_lines import read_chunk
from taskpanel.vendors.claude.vendor import ClaudeVendor
from tests.support.agent_files import append, session_id
from tests.support.children import run_together
from tests.support.conversations import Conversation
from tests.support.ledgers import put
from tests.support.observations import WORK, everything, spent, story, use_daily

ONE = ("completed", ["Task 1"])
DAY = 86400


@pytest.fixture
def in_small_steps(monkeypatch):
    monkeypatch.setattr(json_lines, "CHUNK_BYTES", 2000)
    monkeypatch.setattr(json_lines, "MAX_LINE_BYTES", 2000)
    monkeypatch.setattr(importing, "_FACTS_AT_ONCE", 1)


def test_a_run_has_its_true_times_its_files_and_whose_it_was(history, talk, shop, caught_up):
    talk.write({"type": "custom-title", "customTitle": "auth"})
    talk.create(1, activeForm="Doing it", description="Why").create(2).update(2, addBlockedBy=["1"])
    talk.branch = "login"
    talk.work(1, 30, "a.py", "b.py", "a.py").edit("between.py").work(2, 4)
    assert caught_up() == [("completed", ["Task 1", "Task 2"])]
    assert spent(history) == [(30, ["a.py", "b.py"], 4), (4, [], 1)]
    origin, first = history.run(1).origin, history.tasks(1)[0]
    assert (origin.kind, origin.title, origin.project) == ("claude", "auth", shop)
    assert (origin.branch, first.evidence.tokens) == ("login", (40, 400, 8000, 12))
    assert first.task[2:4] + first.task[6:7] == ("Why", "Doing it", ("2",))


@pytest.mark.parametrize(("pause", "runs"), [(4.9, 1), (5.1, 2)])
def test_a_run_ends_where_all_stayed_completed_for_five_seconds(talk, caught_up, pause, runs):
    talk.create(1).work(1, 1).wait(pause).create(2)
    assert len(caught_up()) == runs


def test_the_last_run_is_completed_once_five_seconds_have_passed(talk, caught_up, clock):
    clock.epoch = talk.create(1).work(1, 1).at + 1
    assert caught_up() == [("open", ["Task 1"])]
    clock.advance(5)
    assert caught_up() == [ONE]


def test_a_task_that_is_reopened_shows_that_nobody_reset_its_list(history, talk, caught_up):
    talk.create(1).work(1, 1).wait(60).work(1, 2)
    assert (caught_up(), history.tasks(1)[0].seconds) == ([ONE], pytest.approx(3))


def test_ids_that_start_again_begin_a_run_and_the_one_before_was_lost(talk, caught_up):
    talk.create(1).create(2).wait(3).create(1, "New")
    assert caught_up() == [("unfinished", ["Task 1", "Task 2"]), ("open", ["New"])]


def test_a_call_that_failed_changed_nothing(history, talk, caught_up):
    talk.create(1).update(1, "in_progress")
    talk.call("TaskUpdate", {"taskId": "1", "status": "completed"}, "Error: blocked by a hook")
    talk.call(
        "TaskUpdate", {"taskId": "9", "status": "completed"}, {"success": False, "taskId": "9"}
    )
    talk.call("TaskCreate", {"subject": "Refused"}, "Error: no such tool")
    talk.call("Edit", {"file_path": "/a.py"}, "Error: not found")
    assert (caught_up(), spent(history)) == ([("open", ["Task 1"])], [(None, [], 4)])


def test_a_deleted_task_and_a_replaced_subject_are_kept(history, talk, caught_up):
    talk.create(1).create(2).update(2, "deleted").update(1, subject="Other", description="New")
    assert caught_up() == [("open", ["Other", "Task 2"])]
    first, second = history.tasks(1)
    assert (first.former_subjects, second.deleted, history.run(1).total) == (("Task 1",), True, 1)


def test_a_persons_tasks_are_named_by_a_listing_or_by_their_files(history, talk, config, caught_up):
    put(config / "tasks" / talk.session, 2, "completed", subject="On disk")
    talk.listing(("1", "Listed", "pending")).work(1, 3).work(2, 3).work(3, 3)
    assert caught_up() == [("completed", ["Listed", "On disk"])]
    shutil.rmtree(config / "tasks")
    talk.create(4)
    assert caught_up() == [("open", ["Listed", "On disk", "Task 4"])]


def test_a_listing_shows_that_a_person_removed_a_task(talk, caught_up):
    talk.create(1).wait(60).listing().create(2)
    assert caught_up() == [("unfinished", ["Task 1"]), ("open", ["Task 2"])]


def test_todo_lists_are_runs_whose_steps_keep_their_ids(history, talk, caught_up):
    talk.todos(("A", "in_progress"), ("B", "pending")).edit("a.py").wait(3)
    talk.todos(("New", "pending"), ("A", "completed")).todos(
        ("A", "completed"), ("New", "completed")
    )
    talk.todos(("Other", "pending"))
    assert caught_up() == [("completed", ["A", "B", "New"]), ("open", ["Other"])]
    assert spent(history)[0] == (3.04, ["a.py"], 2)
    assert [each.deleted for each in history.tasks(1)] == [False, True, False]


@pytest.mark.parametrize("is_fork_read_first", [False, True])
def test_what_a_fork_repeats_counts_once(history, talk, caught_up, is_fork_read_first):
    fork = talk.create(1).work(1, 3, "a.py").wait(1).fork(session_id(2)).create(1, "Own")
    if is_fork_read_first:
        aside = talk.path.rename(talk.config / "aside")
        caught_up()
        aside.rename(talk.path)
    assert caught_up() == [ONE, ("open", ["Own"])]
    newer, older = history.runs()
    assert (older.origin.name, newer.origin.name) == (talk.session, fork.session)
    assert spent(history, older.id) == [(3, ["a.py"], 2)]


def test_a_plan_that_a_fork_carries_on_is_one_run(talk, caught_up):
    fork = talk.todos(("A", "completed"), ("B", "pending")).wait(1).fork(session_id(2))
    fork.todos(("A", "completed"), ("B", "completed")).todos(("Own", "pending"))
    assert caught_up() == [("completed", ["A", "B"]), ("open", ["Own"])]


def test_only_new_bytes_are_read_even_after_a_move(history, talk, caught_up, monkeypatch):
    talk.create(1).update(1, "in_progress")
    caught_up()
    size, moved = talk.path.stat().st_size, talk.config / "projects" / "worktree"
    talk.path = talk.path.parent.rename(moved) / talk.path.name
    talk.update(1, "completed")
    read = []

    def spy(*arguments):
        read.append(chunk := read_chunk(*arguments))
        return chunk

    monkeypatch.setattr(json_lines, "read_chunk", spy)
    assert caught_up() == [ONE]
    assert [len(each.data) for each in read] == [talk.path.stat().st_size - size]


def test_importing_twice_changes_nothing(history, talk, caught_up):
    talk.create(1).work(1, 3, "a.py").wait(9).create(2)
    caught_up()
    before, written = everything(history), history.path.read_bytes()
    caught_up()
    assert history.path.read_bytes() == written
    # A file whose beginning differs is read from its start.
    talk.path.write_bytes(b"{}\n" + talk.path.read_bytes())
    caught_up()
    assert everything(history) == before


def busy_day(talk):
    talk.create(1).create(2).update(1, "in_progress")
    talk.subagent("a").edit("a.py").work(2, 1, "b.py")
    talk.wait(2).update(1, "completed").wait(9).create(3).work(3, 2, "c.py")
    Conversation(talk.config, talk.cwd, 200.0, session_id(2)).todos(("A", "in_progress")).edit("d")


def without_ids(history):
    return [(run._replace(id=0), tasks) for run, tasks in everything(history)]


def test_an_import_can_stop_anywhere_and_go_on(history, talk, clock, tmp_path, in_small_steps):
    busy_day(talk)
    reports = []
    catch_up(whole := History(tmp_path / "whole", clock), Settings(), lambda *r: reports.append(r))
    total = sum(path.stat().st_size for path in talk.config.rglob("*.jsonl"))
    assert (reports, reports[-1]) == (sorted(reports), (total, total))
    for stop_at in range(1, len(reports)):
        history.path.unlink(missing_ok=True)
        stops = iter([False] * stop_at + [True] * 9)
        assert not catch_up(history, Settings(), should_stop=stops.__next__)
        assert catch_up(history, Settings())
        assert everything(history) == everything(whole)


def test_transcripts_that_arrive_in_any_order_give_the_same_runs(history, talk, clock, tmp_path):
    busy_day(talk)
    catch_up(whole := History(tmp_path / "whole", clock), Settings())
    below = talk.path.with_suffix("")
    aside = below.rename(tmp_path / "aside")
    catch_up(history, Settings())
    assert story(history)[0] == ("open", ["Task 1", "Task 2", "Task 3"])
    aside.rename(below)
    catch_up(history, Settings())
    assert without_ids(history) == without_ids(whole)
    assert history.runs()[-1].id == 1


def test_history_is_not_locked_while_transcripts_are_read(history, talk, in_small_steps):
    busy_day(talk)
    history.record(WORK, [])
    locks = []

    def lock(*_):
        with closing(sqlite3.connect(history.path, timeout=0)) as db:
            locks.append(db.execute("BEGIN EXCLUSIVE"))

    catch_up(history, Settings(), lock)
    assert len(locks) > 5


def test_processes_that_import_together_record_each_run_once(history, talk, folder, tmp_path):
    busy_day(talk)
    code = """
        from taskpanel.history import database
        from taskpanel.history.importing import catch_up
        from taskpanel.settings.model import Settings
        database.BUSY_SECONDS = 60
        result = catch_up(History(), Settings())
    """
    assert run_together(code, folder, 3) == [True] * 3
    catch_up(whole := History(tmp_path / "whole", history.clock), Settings())
    assert without_ids(history) == without_ids(whole)


def test_no_prompt_reply_command_or_output_is_stored(history, talk, caught_up):
    talk.create(1).update(1, "in_progress").edit("a.py").call("Bash", {"command": "private"}, {})
    for name, given in [
        ("Write", {"file_path": "b", "content": "private"}),
        ("Bash", {"command": "private"}),
    ]:
        talk.reply({"type": "tool_use", "id": name, "name": name, "input": given})
    caught_up()
    assert b"a.py" in history.path.read_bytes()
    assert b"private" not in history.path.read_bytes()


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_what_was_cleared_is_not_imported_again(history, talk, clock, caught_up, is_corrupt):
    talk.create(1, "Secret").update(1, "in_progress").edit("secret.py")
    caught_up()
    if is_corrupt:
        history.path.write_bytes(b"not a database" * 100)
    history.clear()
    talk.at = clock.wall() + 1
    talk.update(1, "completed").wait(9).create(2).fork(session_id(2))
    assert caught_up() == [("open", ["Task 2"])]
    assert b"ecret" not in history.path.read_bytes()


def test_a_cleared_session_that_only_exits_leaves_no_title(history, talk, clock, caught_up):
    talk.prompts().write({"type": "ai-title", "aiTitle": "Secret"})
    talk.edit("a.py")
    history.clear()
    append(talk.path, b'{"type":"cost-state"}\n')
    assert caught_up() == []
    assert b"ecret" not in history.path.read_bytes()
    talk.at = clock.wall() + 1
    talk.edit("b.py")
    caught_up()
    [session] = history.sessions()
    assert (session.title, session.evidence.files) == ("Secret", (str(talk.cwd / "b.py"),))


def test_a_clock_that_is_behind_brings_back_nothing_cleared(history, talk, clock, caught_up):
    talk.create(1, "Secret")
    os.utime(talk.path, (talk.at, talk.at))
    history.clear()
    for clock.epoch in (50, 2000):
        assert caught_up() == []
    assert b"ecret" not in history.path.read_bytes()


def test_a_clear_while_the_clock_ran_ahead_does_not_stop_imports(history, talk, clock, caught_up):
    clock.epoch = 5000
    history.clear()
    clock.epoch = 50
    caught_up()
    talk.create(1)
    assert caught_up() == [("open", ["Task 1"])]


def test_what_retention_removed_is_not_imported_again(history, talk, clock, caught_up, monkeypatch):
    monkeypatch.setattr(retention, "KEEP_NEWEST", 1)
    old = Conversation(talk.config, talk.cwd, 50.0, session_id(2))
    old.create(1, "Secret").work(1, 1, "secret.py")
    os.utime(old.path, (old.at, old.at))
    talk.create(1, "Secret").work(1, 1).wait(9).create(2).work(2, 1)
    assert len(caught_up()) == 3
    talk.wait(99 * DAY).create(3)
    clock.advance(95 * DAY)
    caught_up()
    use_daily(history, clock, 4)
    assert caught_up() == [("open", ["Task 3"])]
    assert b"ecret" not in history.path.read_bytes()
    for each in (old, talk):
        each.path.write_bytes(b"{}\n" + each.path.read_bytes())
    monkeypatch.setattr(retention, "KEEP_NEWEST", 9)
    assert caught_up() == [("open", ["Task 3"])]


def test_a_fork_with_no_work_of_its_own_expires(history, talk, clock, caught_up, monkeypatch):
    monkeypatch.setattr(retention, "KEEP_NEWEST", 1)
    fork = talk.prompts().edit("a.py").wait(9).fork(session_id(2))
    append(fork.path, b'{"type":"custom-title","customTitle":"secret"}\n')
    caught_up()
    assert b"secret" in history.path.read_bytes()
    use_daily(history, clock, 99)
    assert b"secret" not in history.path.read_bytes()


def test_a_session_with_no_run_goes_once_it_is_old(history, talk, clock, caught_up, monkeypatch):
    monkeypatch.setattr(retention, "KEEP_NEWEST", 1)
    talk.write({"type": "custom-title", "customTitle": "secret"})
    talk.subagent("a").edit("secret.py")
    Conversation(talk.config, talk.cwd, 200.0, session_id(2)).create(1).work(1, 1, "kept.py")
    caught_up()
    use_daily(history, clock, 99)
    assert b"secret" not in history.path.read_bytes()
    assert spent(history) == [(1, ["kept.py"], 2)]


@pytest.mark.parametrize("setting", [{"import_history": False}, {"no_history": True}])
def test_a_setting_turns_importing_off(history, talk, setting):
    talk.create(1)
    assert catch_up(history, Settings(**setting))
    assert not history.path.exists()


def test_with_no_transcript_no_history_is_made(caught_up):
    assert (caught_up(), database.default_path().exists()) == ([], False)


def test_a_window_has_the_earlier_work_of_a_subagent_whose_lead_is_in_it(history, talk):
    talk.create(1).update(1, "in_progress").wait(1).runs("pytest", "1 passed in 0.1s")
    helper = talk.subagent("a").wait(5).runs("pytest", "1 failed in 0.1s", has_failed=True)
    os.utime(helper.path, (helper.at, helper.at))
    talk.wait(500).update(1, "completed")
    assert catch_up(history, Settings(), since=talk.at - 60)
    assert history.tasks(1)[0].evidence.check == "failed"


def test_a_window_has_a_tasks_earlier_work_where_no_listing_shows_the_lead(
    history, talk, monkeypatch
):
    monkeypatch.setattr(ClaudeVendor, "ids_of", Vendor.ids_of)
    old = Conversation(talk.config, talk.cwd, 10.0, session_id(2)).create(1, "Long ago")
    talk.create(1).update(1, "in_progress").wait(1).runs("pytest", "1 passed in 0.1s")
    helper = talk.subagent("a").wait(5).runs("pytest", "1 failed in 0.1s", has_failed=True)
    for each in (old, helper):
        os.utime(each.path, (each.at, each.at))
    talk.wait(500).update(1, "completed")
    assert catch_up(history, Settings(), since=talk.at - 60)
    assert story(history) == [ONE]
    assert history.tasks(1)[0].evidence.check == "failed"
