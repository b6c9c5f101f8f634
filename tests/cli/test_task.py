import subprocess

import pytest

from taskpanel.history.archive import History
from taskpanel.ledger import lock, reader
from tests.support.agent_files import put_session, put_team, session_id
from tests.support.archives import in_history
from tests.support.children import run_together
from tests.support.ledgers import on_disk, put, record
from tests.support.locks import hold
from tests.support.platforms import native
from tests.support.terminal import TASKPANEL

WRITES = ["create New", "update 1 --status completed", "claim --owner me", "delete 1"]


@pytest.fixture
def task(run):
    return lambda command, *rest: run("task", command, "--list", "work", *rest)


def test_create_prints_the_id_and_says_when_it_starts_a_list(task):
    assert task("create", "One") == (0, "1\n", native("Started the list ~/.claude/tasks/work.\n"))
    assert task("create", "Two") == (0, "2\n", "")


def test_create_writes_every_field_and_both_ends_of_each_dependency(task, folder):
    put(folder, 1)
    put(folder, 2, "completed")
    put(folder, 3)
    (folder / ".highwatermark").write_text("9")
    fields = "--description D --active-form A --owner O --blocked-by 1,2 --blocks 3 --json"
    printed = task("create", "Task 10", *fields.split(), "--metadata", '{"k": 1}').json
    expected = record(10, description="D", activeForm="A", owner="O", metadata={"k": 1})
    expected |= {"blockedBy": ["1", "2"], "blocks": ["3"]}
    assert printed == expected | {"openBlockers": ["1"]}
    files = on_disk(folder)
    assert files["10"] == expected
    assert files["1"]["blocks"] == files["3"]["blockedBy"] == ["10"]


@pytest.mark.parametrize("subject", ["--json", "list", "help", "two\nlines", "修复 $HOME"])
def test_any_subject_is_stored_as_given(task, folder, subject):
    assert task("create", "--", subject).status == 0
    assert on_disk(folder)["1"]["subject"] == subject


def test_update_changes_only_what_is_given(task, folder):
    put(folder, 1, owner="alice", metadata={"a": 1, "b": 2}, future="kept")
    assert task("update", 1, "--owner", "", "--metadata", '{"a": null, "c": 3}') == (0, "1\n", "")
    assert on_disk(folder)["1"] == record(1, owner="", metadata={"b": 2, "c": 3}, future="kept")


def test_get_prints_the_whole_task(task, folder):
    put(folder, 1)
    put(folder, 2, description="a\nb", owner="bob", blockedBy=["1"], metadata={"ok": True})
    assert task("get", 2).out.splitlines() == [
        "◌ 2 Task 2  @bob",
        "status: pending",
        "blockedBy: 1",
        'metadata: {"ok": true}',
        "openBlockers: 1",
        "",
        "a",
        "b",
    ]
    assert task("get", 2, "--json").json == on_disk(folder)["2"] | {"openBlockers": ["1"]}


def test_list_ready_gives_what_can_start_now(task, run, folder):
    put(folder, 1, "completed")
    put(folder, 2, "in_progress")
    put(folder, 3, blockedBy=["2"])
    put(folder, 4, blockedBy=["1"])
    assert task("list", "--ready") == (0, "○ 4 Task 4\n", "")
    assert task("list", "--json") == run("show", "work", "--json")


def test_claim_starts_the_first_ready_task_that_is_free(task, folder):
    put(folder, 1, owner="alice")
    put(folder, 2, blockedBy=["1"])
    put(folder, 3)
    assert task("claim", "--owner", "me") == (0, "3\n", "")
    assert on_disk(folder)["3"] == record(3, "in_progress", owner="me")
    assert task("claim", "--owner", "me") == (
        1,
        "",
        "taskpanel: no task in work is ready to claim\n",
    )


def test_delete_saves_to_history_and_cleans_the_edges(task, folder):
    put(folder, 1, blocks=["2"])
    put(folder, 2, blockedBy=["1"])
    assert task("delete", 1) == (0, "1\n", "")
    assert on_disk(folder) == {"2": record(2)}
    assert task("delete", 2, "--no-history", "--json").json == record(2, openBlockers=[])
    assert list(in_history(History())) == ["1"]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("claim 1 --owner me", "owned by alice"),
        ("claim 2 --owner me", "blocked by 1"),
        ("claim 3 --owner me", "already completed"),
        ("claim 9 --owner me", "no task 9"),
        ("get 9", "no task 9"),
        ("delete ../1", "../1"),
        ("update 1 --blocked-by 2", "cycle"),
        ("update 1 --blocks 9", "no task 9"),
        ("update 1 --subject=", "needs a subject"),
        ("create New --blocked-by 9", "no task 9"),
        ("create New --metadata {", "--metadata"),
        ("create New --metadata []", "a JSON object"),
    ],
)
def test_a_refusal_exits_1_with_its_reason_and_changes_nothing(task, folder, line, reason):
    put(folder, 1, owner="alice", blocks=["2"])
    put(folder, 2, blockedBy=["1"])
    put(folder, 3, "completed")
    before = on_disk(folder)
    status, out, err = task(*line.split(), "--json")
    assert (status, out) == (1, "")
    assert reason in err
    assert on_disk(folder) == before


def test_a_lock_that_stays_busy_exits_4(task, folder, monkeypatch):
    monkeypatch.setattr(lock, "WAIT_SECONDS", 0.05)
    hold(folder / ".lock")
    status, out, err = task("create", "New")
    assert (status, out) == (4, "")
    assert "gave up after 0.05 s" in err


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("named", [[], ["--list", "aaaa"]], ids=["no name", "a prefix"])
def test_a_write_never_goes_to_a_guessed_list(run, config, project, write, named):
    folder = config / "tasks" / session_id("a")
    put(folder, 1)
    put_session(config, session_id("a"), project)
    assert run("task", "get", 1, *named).status == 0
    assert run("task", *write.split(), *named)[:2] == (1, "")
    assert on_disk(folder) == {"1": record(1)}
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("write", WRITES[1:])
def test_a_write_to_a_mistyped_list_names_the_likely_one(run, folder, write):
    put(folder, 1)
    message = native("taskpanel: there is no list ~/.claude/tasks/wor. Similar: work\n")
    assert run("task", *write.split(), "--list", "wor") == (1, "", message)


def test_creating_under_a_shorter_name_starts_another_list(run, folder):
    put(folder, 1)
    assert "Similar: work" in run("task", "create", "New", "--list", "wor").err
    assert list(on_disk(folder)) == list(on_disk(folder.with_name("wor"))) == ["1"]


def test_a_write_goes_by_team_name_variable_or_folder(run, config, folder, monkeypatch):
    put_team(config, "work", session_id(1), name="Work")
    run("task", "create", "By team", "--list", "Work")
    run("task", "create", "By folder", "--dir", folder)
    monkeypatch.setenv("CLAUDE_CODE_TASK_LIST_ID", "work")
    run("task", "create", "By variable")
    assert sorted(on_disk(folder)) == ["1", "2", "3"]


def test_racing_claims_have_one_winner(folder):
    put(folder, 1)
    code = """
        from taskpanel.cli import main
        from contextlib import redirect_stdout
        with redirect_stdout(sys.stderr):
            result = main(["task", "claim", "1", "--list", "work", "--owner", str(number)])
    """
    statuses = run_together(code, folder, 4)
    assert sorted(statuses) == [0, 1, 1, 1]
    assert on_disk(folder)["1"]["owner"] == str(statuses.index(0))


def test_racing_workers_each_get_a_task_of_their_own(folder):
    for number in (1, 2, 3):
        put(folder, number)
    command = [TASKPANEL, "task", "claim", "--list", "work", "--owner"]
    workers = {n: subprocess.Popen([*command, n], stdout=subprocess.PIPE, text=True) for n in "abc"}
    won = {worker.communicate()[0].strip(): name for name, worker in workers.items()}
    assert won == {key: task["owner"] for key, task in on_disk(folder).items()}


def test_options_may_stand_before_the_command(run, folder):
    put(folder, 1)
    assert run("task", "--owner", "ci", "claim", "--list", "work") == (0, "1\n", "")
    assert on_disk(folder)["1"]["owner"] == "ci"


def test_dependencies_are_removed_at_both_ends(task, folder):
    put(folder, 1, blocks=["2"])
    put(folder, 2, blockedBy=["1", "8"], blocks=["3"])
    put(folder, 3, blockedBy=["2"])
    assert task("update", 2, "--remove-blocked-by", "1,8", "--remove-blocks", 3).status == 0
    assert on_disk(folder) == {str(number): record(number) for number in (1, 2, 3)}


@pytest.mark.parametrize(
    ("flags", "reason"),
    [("--remove-blocks 9", "no task 9"), ("--blocks 2 --remove-blocks 2", "both start and stop")],
)
def test_a_removal_that_makes_no_sense_is_refused(task, folder, flags, reason):
    put(folder, 1)
    put(folder, 2)
    assert reason in task("update", 1, *flags.split()).err


def test_update_and_delete_take_several_ids(task, folder):
    for number in range(1, 5):
        put(folder, number)
    assert task("update", 1, "2,3", 1, "--status", "completed") == (0, "1\n2\n3\n", "")
    deleted = [record(number, "completed", openBlockers=[]) for number in (3, 1)]
    assert task("delete", 3, 1, "--json").json == {"list": "work", "tasks": deleted}
    assert on_disk(folder) == {"2": record(2, "completed"), "4": record(4)}
    assert [each.task.id for each in History().tasks(1) if each.gone] == ["1", "3"]


@pytest.mark.parametrize("line", ["update 1 9 --owner me", "delete 1 9"])
def test_one_wrong_id_among_several_changes_none(task, folder, line):
    put(folder, 1)
    assert task(*line.split()) == (1, "", "taskpanel: no task 9 in work\n")
    assert on_disk(folder) == {"1": record(1)}


def test_a_refusal_partway_still_prints_what_was_changed(task, folder):
    put(folder, 1)
    put(folder, 2)
    status, out, err = task("update", 1, 2, "--blocked-by", 2)
    assert (status, out) == (1, "1\n")
    assert "cycle" in err


@pytest.mark.parametrize("write", WRITES)
def test_read_only_in_the_settings_file_is_the_panels(task, folder, home, write):
    put(folder, 1)
    (home / ".config" / "taskpanel").mkdir(parents=True)
    (home / ".config" / "taskpanel" / "config.toml").write_text("read_only = true")
    assert task(*write.split()).status == 0
    assert on_disk(folder) != {"1": record(1)}


def test_a_full_list_takes_no_more(task, folder, project, monkeypatch):
    monkeypatch.setattr(reader, "MAX_TASKS", 3)
    put(folder, 1)
    put(folder, 2)
    (folder / "not a task.json").touch()
    put(folder.with_name("old"), 1, subject="Left behind")
    (project / "two.md").write_text("a\nb")
    full = (1, "", "taskpanel: a list holds at most 3 tasks: delete some first\n")
    assert task("import", "two.md") == full
    assert task("create", "Third").out == "3\n"
    assert task("create", "Fourth") == task("carry", "--from", "old") == full
    assert not (folder / "4.json").exists()


def test_get_marks_a_task_that_was_set_aside_as_the_list_does(run, folder):
    put(folder, 1, subject="Pour", otherStatus="cancelled")
    for words in (["list"], ["get", "1"]):
        assert run("task", *words, "--list", "work").out.splitlines()[0] == "- 1 Pour  cancelled"
