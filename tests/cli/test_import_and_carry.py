import shutil
import subprocess

import pytest

from taskpanel.agents.model import Agent, KnownList, ledger_of
from taskpanel.errors import Refused
from taskpanel.tasks.source import ListRef
from tests.support.agent_files import (
    append,
    processes,
    put_session,
    session_id,
    todo,
    todo_line,
    transcript_path,
)
from tests.support.ledgers import on_disk, put, record
from tests.support.terminal import TASKPANEL


@pytest.fixture
def task(run):
    return lambda command, *rest: run("task", command, "--list", "work", *rest)


@pytest.fixture
def old(folder):
    path = folder.with_name("old")
    put(path, 1, "completed", blocks=["2"])
    put(path, 2, "in_progress", blockedBy=["1", "4"], description="Why", metadata={"a": 1})
    put(path, 3, metadata={"_internal": True})
    put(path, 4, owner="ci")
    return path


def test_import_makes_the_tasks_of_a_file_after_those_there(task, folder, project):
    put(folder, 7)
    (project / "plan.md").write_text("# Plan\n\nWords.\n\n- [x] a\n- [ ] b\n  why\n")
    result = task("import", "plan.md", "--chain")
    assert result == (0, "8\n9\n", "Left out 1 line of prose or code: 3\n")
    assert on_disk(folder) == {
        "7": record(7),
        "8": record(8, "completed", subject="a", blocks=["9"]),
        "9": record(9, subject="b", description="why", blockedBy=["8"]),
    }
    assert task("import", "plan.md", "--json").json["tasks"][1] == record(
        11, subject="b", description="why", openBlockers=[]
    )


def test_import_reads_stdin(folder):
    command = [TASKPANEL, "task", "import", "--list", "work"]
    assert subprocess.check_output(command, input="1. é\r\n2. b".encode("utf-16")) == b"1\n2\n"
    assert on_disk(folder)["1"] == record(1, subject="é")


@pytest.mark.parametrize(
    ("content", "reason"),
    [(None, "cannot read plan.md"), (b"# Only\n\n", "has no tasks"), (b"a\ncaf\xe9", "not UTF-8")],
)
def test_an_import_that_is_refused_starts_no_list(task, folder, project, content, reason):
    if content:
        (project / "plan.md").write_bytes(content)
    status, out, err = task("import", "plan.md")
    assert (status, out, folder.exists()) == (1, "", False)
    assert reason in err


def test_a_dry_run_prints_the_tasks_and_needs_no_list(run, task, folder, project):
    (project / "plan.md").write_text("## Walls\n- [x] a\n- [-] b\n\n## Notes\n- c\n")
    for result in (
        task("import", "plan.md", "--dry-run"),
        run("task", "import", "plan.md", "--dry-run"),
    ):
        assert (result.status, result.out) == (0, "[x] a\n[ ] b\n")
        assert "--every-item" in result.err
    tasks = task("import", "plan.md", "--dry-run", "--every-item", "--json").json["tasks"]
    assert [(each["subject"], each["status"], each["metadata"]["section"]) for each in tasks] == [
        ("a", "completed", "Walls"),
        ("b", "pending", "Walls"),
        ("c", "pending", "Notes"),
    ]
    assert not folder.exists()


def test_an_import_says_what_it_doubles_and_new_only_skips_it(task, folder, project):
    put(folder, 1, subject="a")
    (project / "plan.md").write_text("- [ ] a\n- [ ] b\n- [ ] a\n")
    skipped = "Skipped 1 task that the list already has.\n"
    assert task("import", "plan.md", "--new-only", "--chain") == (0, "2\n3\n", skipped)
    assert [(each["subject"], each["blockedBy"]) for each in map(on_disk(folder).get, "123")] == [
        ("a", []),
        ("b", ["1"]),
        ("a", ["2"]),
    ]
    assert task("import", "plan.md", "--new-only")[:2] == (0, "")
    assert "This doubled 3 tasks" in task("import", "plan.md").err


@pytest.mark.parametrize("name", ["Docs-68", "shop", session_id("a")])
def test_an_agent_is_given_tasks_by_its_name_project_or_id(run, config, tmp_path, name):
    put_session(config, session_id("a"), tmp_path / "shop", name="docs-68")
    assert run("task", "create", "Dig", "--agent", name).out == "1\n"
    assert on_disk(config / "tasks" / session_id("a")) == {"1": record(1, subject="Dig")}
    assert run("task", "--agent", name, "get", "1", "--json").json["subject"] == "Dig"
    assert run("task", "list", "--agent", name, "--json").json["list"] == session_id("a")


def test_an_agents_name_that_is_unknown_or_ambiguous_is_refused(run, config, tmp_path):
    with processes() as spawn:
        for digit in "ab":
            put_session(config, session_id(digit), tmp_path / "shop", spawn().pid)
        assert "could be any of" in run("task", "create", "Dig", "--agent", "shop").err
        assert "no running agent" in run("task", "create", "Dig", "--agent", "").err
        assert run("task", "create", "Dig", "--agent", "shop", "--list", "work").status == 2
    assert not (config / "tasks").exists()


def test_an_agent_whose_list_is_a_guess_or_a_plan_is_refused(tmp_path):
    ledger = KnownList(ListRef("a", tmp_path))
    agent = Agent("a", "claude", tmp_path, tmp_path, ledger)
    with pytest.raises(Refused, match="no file proves"):
        ledger_of(agent._replace(list_is_guess=True))
    with pytest.raises(Refused, match="no list that taskpanel can write to"):
        ledger_of(agent._replace(list=KnownList(ListRef("a", tmp_path, "codex"))))


def test_starting_a_list_with_an_agents_name_works_and_warns(run, config, tmp_path):
    put_session(config, session_id("a"), tmp_path / "shop")
    status, _, err = run("task", "create", "Dig", "--list", "shop")
    assert (status, list(on_disk(config / "tasks" / "shop"))) == (0, ["1"])
    assert "give --agent shop" in err
    assert "--agent" not in run("task", "create", "Dig", "--list", "other").err


def test_carry_copies_what_is_unfinished_with_its_dependencies(task, folder, old):
    put(folder, 1, subject="Mine")
    before = on_disk(old)
    assert task("carry", "--from", "old") == (0, "2\n3\n", "")
    assert on_disk(folder) == {
        "1": record(1, subject="Mine"),
        "2": record(2, description="Why", metadata={"a": 1}, blockedBy=["3"]),
        "3": record(3, subject="Task 4", owner="ci", blocks=["2"]),
    }
    assert on_disk(old) == before


@pytest.mark.parametrize("since", ["nothing", "edited", "cleared", "our notes lost"])
def test_carrying_again_doubles_nothing(task, folder, old, home, since):
    task("carry", "--from", "old")
    if since == "edited":
        task("update", 1, 2, "--subject", "Reworded")
    elif since == "cleared":
        task("delete", 1, 2)
    elif since == "our notes lost":
        shutil.rmtree(home / "state")
    before = on_disk(folder)
    assert task("carry", "--from", "old") == (0, "", "old has no unfinished task left to carry.\n")
    assert on_disk(folder) == before


def test_a_list_that_was_begun_again_gets_the_tasks_again(task, folder, old):
    task("carry", "--from", "old")
    shutil.rmtree(folder)
    assert task("carry", "--from", "old").out == "1\n2\n"


def test_a_later_task_is_linked_to_an_earlier_copy(task, folder, old):
    task("carry", "--from", "old")
    put(old, 5, blockedBy=["2"])
    assert task("carry", "--from", "old").out == "3\n"
    assert (on_disk(folder)["1"]["blocks"], on_disk(folder)["3"]["blockedBy"]) == (["3"], ["1"])


def test_two_tasks_with_one_subject_are_both_carried(task, folder):
    for number in (1, 2):
        put(folder.with_name("old"), number, subject="Run the tests")
    assert task("carry", "--from", "old").out == "1\n2\n"


def test_carries_at_once_make_one_copy(folder, old):
    command = [TASKPANEL, "task", "carry", "--from", "old", "--list", "work"]
    racers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    assert sorted(racer.communicate()[0] for racer in racers) == [b"", b"", b"1\n2\n"]


def test_a_plan_can_be_carried_into_a_ledger(task, folder, config, project):
    session = session_id("a")
    put_session(config, session, project)
    todos = [todo("Done", "completed"), todo("Left")]
    append(transcript_path(config, project, session), todo_line(*todos))
    assert task("carry", "--from", session).out == "1\n"
    assert on_disk(folder)["1"] == record(1, subject="Left", activeForm="Doing Left")


@pytest.mark.parametrize(
    ("source", "reason"),
    [("work", "to itself"), ("olde", "Similar: old"), ("ol", "Similar: old"), ("old", "9.json")],
)
def test_a_source_that_is_wrong_or_not_wholly_read_is_refused(task, folder, old, source, reason):
    put(folder, 1)
    (old / "9.json").write_text("{")
    status, out, err = task("carry", "--from", source)
    assert (status, out, list(on_disk(folder))) == (1, "", ["1"])
    assert reason in err
