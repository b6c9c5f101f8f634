"""Cases that once gave false reports. No panel is open, unless a case says so."""

import json
import os
import sqlite3
import time

import pytest

from taskpanel import TaskList
from taskpanel.agents.events import (
    Batch,
    PlanSet,
    Tokens,
    TokensUsed,
    Transcript,
    TranscriptInfo,
    Undone,
)
from taskpanel.agents.transcripts.plans import step
from taskpanel.cli import main
from taskpanel.cli.report import branches_in
from taskpanel.errors import Unreadable
from taskpanel.history import cache, importing, transcripts
from taskpanel.history.archive import History
from taskpanel.history.importing import catch_up
from taskpanel.history.selection import Filters, selected
from taskpanel.settings.model import Settings
from taskpanel.tasks.source import ListRef
from tests.support.agent_files import append, session_id
from tests.support.children import run_together
from tests.support.conversations import Conversation
from tests.support.ledgers import put
from tests.support.observations import WORK, look, spent, story, written
from tests.support.platforms import not_on_windows


@pytest.fixture
def cli(capsys, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_TASK_LIST_ID", "work")

    def cli(*words):
        assert not main(list(words))
        return capsys.readouterr().out

    return cli


def states(cli):
    runs = json.loads(cli("history", "--json"))["runs"]
    return sorted((task["subject"], task["status"]) for run in runs for task in run["tasks"])


def ago(config, shop, seconds, digit=1):
    return Conversation(config, shop, time.time() - seconds, session_id(digit))


@pytest.mark.parametrize("is_list_gone", [False, True])
def test_a_task_that_the_agent_started_and_a_command_completed_is_done_once(
    cli, config, shop, folder, is_list_gone
):
    talk = ago(config, shop, 4).create(1).update(1, "in_progress")
    put(folder, 1, "in_progress")
    cli("task", "update", "1", "--status", "completed")
    (folder / "1.json").unlink()
    talk.at = time.time() + 5
    talk.create(2).listing(("2", "Task 2", "pending")).update(2, "in_progress")
    os.utime(put(folder, 2, "in_progress"), (talk.at, talk.at))
    if is_list_gone:
        folder.rename(config / "elsewhere")
    assert states(cli) == [("Task 1", "completed"), ("Task 2", "in_progress")]
    assert [each.gone for each in History().tasks(History().runs()[0].id)] == [None]
    assert cli("report", "--since", "1h").count("Task 1") == 1


def test_tasks_of_one_name_on_two_branches_are_two(cli, config, shop):
    ago(config, shop, 90).create(1, "Run the tests")
    other = ago(config, shop, 60, 2)
    other.branch = "fix"
    other.create(1, "Run the tests").listing(("1", "Run the tests", "pending")).work(1, 3)
    report = cli("report", "--since", "1h")
    assert ("[x] Run the tests" in report, "[ ] Run the tests" in report) == (True, True)


@pytest.mark.parametrize("has_files", [True, False])
def test_two_named_lists_each_planned_in_one_session_and_completed_in_the_next(
    config, shop, history, caught_up, has_files
):
    for digit, name in ((1, "one"), (2, "two")):
        Conversation(config, shop, 100.0 * digit, session_id(digit)).create(5, name)
        later = Conversation(config, shop, 500.0 + 100 * digit, session_id(digit + 2))
        if not has_files:
            later.listing(("5", name, "pending"))
        later.work(5, 3)
        folder = config / "tasks" / name
        os.utime(append(folder / ".lock", b""), (10, 10))
        last = (
            put(folder, 5, "completed", subject=name)
            if has_files
            else append(folder / ".highwatermark", b"5")
        )
        for path in (last, folder):
            os.utime(path, (later.at + 5 * (not has_files),) * 2)
    assert caught_up() == [("completed", ["one"]), ("completed", ["two"])]
    assert [run.origin.name for run in history.runs()] == ["two", "one"]


@pytest.mark.parametrize(("ids", "times"), [((5, 5), (1, 2, 3, 4)), ((5, 8), (1, 3, 2, 4))])
@pytest.mark.parametrize("imports_between", [False, True])
def test_two_named_lists_that_were_finished_by_their_ids_alone_and_reset(
    config, shop, caught_up, ids, times, imports_between
):
    for digit, name in ((0, "one"), (1, "two")):
        planned, finished = (100.0 * each for each in times[2 * digit :][:2])
        Conversation(config, shop, planned, session_id(digit + 1)).create(ids[digit], name)
        if imports_between:
            caught_up()
        later = Conversation(config, shop, finished, session_id(digit + 3)).work(ids[digit], 3)
        folder = config / "tasks" / name
        os.utime(append(folder / ".lock", b""), (10, 10))
        for path in (append(folder / ".highwatermark", b"%d" % ids[digit]), folder):
            os.utime(path, (later.at + 5,) * 2)
    assert caught_up() == [("completed", ["one"]), ("completed", ["two"])]


@pytest.mark.parametrize("rival", ["the same project", "another project"])
def test_an_id_alone_finishes_no_task_unless_it_is_the_projects_only_one(
    config, shop, caught_up, rival
):
    Conversation(config, shop, 100.0, session_id(1)).create(5, "one")
    elsewhere = shop if rival == "the same project" else shop.with_name("api")
    Conversation(config, elsewhere, 200.0, session_id(2)).create(5, "two")
    Conversation(config, shop, 300.0, session_id(3)).work(5, 3)
    outcome = "open" if rival == "the same project" else "completed"
    assert caught_up() == [(outcome, ["one"]), ("open", ["two"])]


def test_a_teammates_listing_does_not_take_the_leads_task(history, talk, caught_up):
    talk.fields["teamName"] = "auth"
    alice = talk.create(1).wait(10).subagent("a", name="alice", teamName="auth")
    alice.listing(("1", "Task 1", "in_progress")).wait(1).edit("alice.py")
    talk.wait(0.11).work(1, 30, "lead.py")
    caught_up()
    assert spent(history) == [(30, ["lead.py"], 2)]


def test_a_finished_task_that_nobody_reset_is_not_counted_again(cli, config, shop, folder):
    cli("task", "create", "Task 1")
    cli("task", "update", "1", "--status", "completed")
    talk = ago(config, shop, -5).create(2)
    os.utime(put(folder, 2), (talk.at, talk.at))
    cli("history")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: talk.at + 1)
        cli("task", "update", "2", "--status", "completed")
        assert states(cli) == [("Task 1", "completed"), ("Task 2", "completed")]


def test_work_through_the_python_api_is_a_run():
    tasks = TaskList("work")
    tasks.create("Build")
    tasks.update(tasks.claim(owner="ci").id, status="completed")
    [task] = History().tasks(1)
    assert [each.status for each in task.events] == ["pending", "in_progress", "completed"]
    assert (task.task.owner, task.seconds is None) == ("ci", False)


@pytest.mark.parametrize("how", ["cleared", "never kept"])
def test_a_deleted_tasks_subject_is_in_no_file_of_ours(cli, home, how):
    flags = ["--no-history"] if how == "never kept" else []
    cli("task", "create", "Top secret")
    cli("task", "delete", "1", *flags)
    if not flags:
        cli("history", "--clear")
    files = [path for path in home.rglob("*") if path.is_file()]
    assert any("edits" in path.parts for path in files)
    assert [path for path in files if b"secret" in path.read_bytes()] == []


class Scripted:
    """A vendor with one transcript, whose events the test gives."""

    def __init__(self, home):
        self.home, self.given, self.is_readable = home, [], True

    def oldest_first(self):
        return [Transcript("codex:one", self.home / "one", "stamp", 1, 900.0)]

    def events(self, transcript, cursor):
        if not self.is_readable:
            raise Unreadable("permission denied")
        info = TranscriptInfo("codex", "one", ListRef("one", transcript.path, "codex"))
        yield Batch(info, self.given, {}, 1)


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    provider = Scripted(tmp_path)
    monkeypatch.setattr(importing.registry, "homes", lambda _: [("codex", tmp_path)])
    for module in (importing.registry, transcripts):
        monkeypatch.setattr(module, "make_vendor", lambda *_: provider)
    return provider


def plan(at, *steps):
    return PlanSet(str(at), at, [step(*each) for each in steps])


def test_a_transcript_that_was_unreadable_is_imported_once_it_can_be_read(scripted, caught_up):
    scripted.given, scripted.is_readable = [plan(100, ("A", "pending"))], False
    assert caught_up() == []
    scripted.is_readable = True
    assert caught_up() == [("open", ["A"])]


def test_a_status_with_half_an_emoji_is_imported(history, scripted, caught_up):
    scripted.given = [plan(100, ("A", "stuck \ud83d"), ("B", "pending"))]
    assert caught_up() == [("open", ["A", "B"])]
    assert history.tasks(1)[0].events[0].status.startswith("stuck")


@pytest.mark.parametrize("lag", [0, 0.001])
def test_tokens_that_are_recorded_with_a_calls_answer_or_just_after(
    history, scripted, caught_up, lag
):
    scripted.given = [plan(100, ("A", "in_progress")), plan(110, ("A", "completed"))]
    scripted.given += [TokensUsed(str(at), at + lag, Tokens(output=at)) for at in (100, 105, 110)]
    caught_up()
    assert history.tasks(1)[0].evidence.tokens.output == 105 + 110


def test_plans_that_a_rewind_undid_leave_no_step(scripted, caught_up):
    kept = ("A", "pending")
    scripted.given = [plan(100, kept), plan(110, kept, ("B", "pending")), Undone("u", 120, 105)]
    assert caught_up() == [("open", ["A"])]


def test_a_workflows_agent_is_a_subagent_and_an_advisors_tokens_count(
    history, talk, config, caught_up
):
    talk.create(1).update(1, "in_progress")
    path = talk.path.with_suffix("") / "subagents" / "workflows" / "wf_1" / "agent-a.jsonl"
    Conversation(config, talk.cwd, talk.at, path=path, isSidechain=True).edit("a.py")
    rounds = [
        {"type": "message", "output_tokens": 7},
        {"type": "advisor_message", "output_tokens": 4000},
    ]
    message = {"id": "advised", "role": "assistant", "model": "claude", "content": []}
    usage = {"input_tokens": 1, "output_tokens": 7, "iterations": rounds}
    talk._message({"type": "assistant", "message": message | {"usage": usage}})
    caught_up()
    evidence = history.tasks(1)[0].evidence
    assert (evidence.files, evidence.tokens.output) == ((str(talk.cwd / "a.py"),), 4107)


def many_runs(talk, count):
    for number in range(1, count + 1):
        talk.create(number).work(number, 1, "a.py").wait(6)


def many_subagents(talk, count):
    for number in range(1, count + 1):
        talk.create(number).update(number, "in_progress")
        talk.subagent(number).edit("a.py")
        talk.wait(1).update(number, "completed")


def many_lists(talk, count):
    for number in range(count):
        Conversation(talk.config, talk.cwd, 100.0 + 9 * number, f"s{number}").create(1).work(1, 1)


@pytest.mark.parametrize("fill", [many_runs, many_subagents, many_lists])
def test_the_work_grows_in_step_with_the_size(tmp_path, monkeypatch, fill):
    """It counts SQLite's instructions and the bytes parsed, which no other load changes."""
    cost, connect, loads = [0, 0], sqlite3.connect, json.loads

    def count(index, amount):
        cost[index] += amount

    def counting_connect(*given, **options):
        db = connect(*given, **options)
        db.set_progress_handler(lambda: count(0, 1), 10)
        return db

    monkeypatch.setattr(sqlite3, "connect", counting_connect)
    monkeypatch.setattr(
        json, "loads", lambda text, **more: count(1, len(text)) or loads(text, **more)
    )
    costs = []
    for size in (40, 160):
        root, cost[:] = tmp_path / str(size), [0, 0]
        fill(Conversation(root, root, 100.0), size)
        catch_up(history := History(root / "history"), Settings(config_dir=str(root)))
        assert sum(len(each.tasks) for each in history.details(history.runs())) == size
        assert list(history.sessions())
        costs.append(list(cost))
    assert [large < 5 * small for small, large in zip(*costs, strict=True)] == [True, True], costs


def test_the_json_of_a_run_is_printed_before_the_next_is_loaded(
    cli, config, shop, capsys, monkeypatch
):
    many_runs(ago(config, shop, 100), 3)
    printed, tasks_of = [], cache.tasks_of

    def spy(*given):
        printed.append(capsys.readouterr().out.count('"outcome"'))
        return tasks_of(*given)

    monkeypatch.setattr(cache, "tasks_of", spy)
    cli("history", "--json")
    assert printed == [0, 1, 1]


def test_tasks_that_were_lost_together_from_a_run_that_goes_on_are_not_deleted(history):
    tasks = [written(1, number) for number in (1, 2, 3, 4)]
    history.record(WORK, [look(2, *tasks), look(10, gone=tasks[1:2]), look(20, gone=tasks[2:])])
    found = [(bool(each.gone), each.deleted) for each in history.tasks(1)]
    assert found == [(False, False), (True, True), (True, False), (True, False)]


@not_on_windows("limit on the size of files")
def test_history_can_be_cleared_on_a_full_disk(config, shop, folder, home):
    ago(config, shop, 60).create(1, "Top secret")
    catch_up(history := History(), Settings())
    code = """
        import resource
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        result = History().clear()
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    """
    run_together(code, folder, 1)
    assert not any(b"secret" in path.read_bytes() for path in history.path.parent.iterdir())
    ago(config, shop, -1, 2).create(1, "Later")
    catch_up(history, Settings())
    assert story(history) == [("open", ["Later"])]


def test_the_pause_before_a_task_is_taken_up_again_is_not_time_in_progress(history):
    begun, again = written(10, 1, "in_progress"), written(500, 1, "in_progress")
    history.record(WORK, [look(10, begun), look(20, gone=[begun])])
    history.record(WORK, [look(500, again), look(560, written(560, 1, "completed"))])
    assert len(history.runs()) == 2
    with selected(history, Filters()) as work:
        [branch] = branches_in(work)
    assert [each.spans for each in branch.tasks] == [[(500, 560)]]
