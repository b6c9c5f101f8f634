import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import taskpanel
from taskpanel import NotFound, Refused, TaskList, TaskpanelError
from taskpanel.history.archive import History
from tests.support.agent_files import append, put_team
from tests.support.ledgers import on_disk, put, record
from tests.support.waiting import wait_until


@pytest.fixture
def tasks():
    return TaskList("work")


def test_the_public_names_are_these_and_each_can_be_imported():
    names = [
        "Agent",
        "Agents",
        "LockBusy",
        "NotFound",
        "Refused",
        "Snapshot",
        "Task",
        "TaskList",
        "TaskpanelError",
    ]
    assert taskpanel.__all__ == names
    assert [getattr(taskpanel, name).__name__ for name in names] == names
    assert not hasattr(taskpanel, "Store")


def test_the_public_calls_and_their_parameters_are_these():
    calls = inspect.getmembers(TaskList, inspect.isfunction)
    calls = [(name, call) for name, call in calls if name == "__init__" or name[0] != "_"]
    assert {name: " ".join([*inspect.signature(call).parameters][1:]) for name, call in calls} == {
        "__init__": "name config_dir folder",
        "create": "subject description active_form owner metadata blocked_by blocks",
        "get": "task_id",
        "list": "ready",
        "update": "task_id subject description active_form status owner metadata"
        " add_blocked_by add_blocks remove_blocked_by remove_blocks",
        "claim": "task_id owner",
        "delete": "task_id",
        "import_checklist": "text chain",
        "carry_from": "source",
        "subscribe": "listener",
    }


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [("import taskpanel", "pydantic"), ("from taskpanel import TaskList", "textual")],
)
def test_importing_loads_no_more_than_it_needs(statement, unwanted):
    code = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "taskpanel" in loaded
    assert unwanted not in loaded


def test_a_list_is_given_by_id_team_name_or_folder(config, folder, tmp_path):
    put_team(config, "auth-team", "lead", name="Auth Team")
    assert TaskList("work").folder == TaskList(folder=folder).folder == folder
    assert TaskList("Auth Team").folder == config / "tasks" / "auth-team"
    assert TaskList("a b", config_dir=tmp_path).folder == tmp_path / "tasks" / "a-b"


@pytest.mark.parametrize("arguments", [{}, {"name": "work", "folder": "."}])
def test_a_list_needs_exactly_one_of_name_and_folder(arguments):
    with pytest.raises(TypeError):
        TaskList(**arguments)


def test_a_write_never_goes_to_a_list_that_only_begins_the_same(folder):
    put(folder, 1)
    TaskList("wo").create("Elsewhere")
    assert (len(on_disk(folder)), len(on_disk(folder.with_name("wo")))) == (1, 1)


def test_reading_a_list_that_is_not_there_makes_nothing(tasks, config):
    assert tasks.list() == []
    for call in (tasks.get, tasks.update, tasks.delete):
        with pytest.raises(NotFound):
            call("1")
    assert not config.exists()


def test_create_writes_the_agents_shape_and_both_ends_of_each_dependency(tasks, folder):
    put(folder, 11)
    put(folder, 12)
    task = tasks.create(
        "Task 13",
        description="Why",
        active_form="Working",
        owner="lead",
        metadata={"size": 2},
        blocked_by="11",
        blocks=["12"],
    )
    fields = {"description": "Why", "activeForm": "Working", "owner": "lead"}
    assert on_disk(folder) == {
        "11": record(11, blocks=["13"]),
        "12": record(12, blockedBy=["13"]),
        "13": record(13, **fields, metadata={"size": 2}, blockedBy=["11"], blocks=["12"]),
    }
    assert tasks.get("13") == task


def test_list_is_in_natural_order_and_ready_leaves_out_what_cannot_start(tasks, folder):
    put(folder, 1, "completed")
    put(folder, 2, blockedBy=["1", "99"])
    put(folder, 3, metadata={"_internal": True})
    put(folder, 10, "in_progress")
    put(folder, 11, blockedBy=["10"])
    assert [task.id for task in tasks.list()] == ["1", "2", "10", "11"]
    assert [task.id for task in tasks.list(ready=True)] == ["2"]


def test_update_changes_only_what_is_given(tasks, folder):
    put(folder, 1, owner="lead", metadata={"a": 1, "b": 2}, unknown="kept")
    task = tasks.update("1", status="completed", metadata={"a": None, "c": 3})
    expected = record(1, "completed", owner="lead", metadata={"b": 2, "c": 3}, unknown="kept")
    assert on_disk(folder)["1"] == task.to_dict() == expected
    task = tasks.update("1", subject="S", description="D", active_form="A", owner="")
    assert (task.subject, task.description, task.active_form) == ("S", "D", "A")
    assert not task.owner


@pytest.mark.parametrize(
    "change", [{"add_blocked_by": "2"}, {"add_blocks": "9"}, {"status": "done"}, {"subject": " "}]
)
def test_a_refused_update_writes_nothing(tasks, folder, change):
    put(folder, 1, blocks=["2"])
    put(folder, 2, blockedBy=["1"])
    before = on_disk(folder)
    with pytest.raises((Refused, NotFound)):
        tasks.update("1", **change)
    assert on_disk(folder) == before


def test_claim_starts_the_first_ready_task_and_refuses_with_the_reason(tasks, folder):
    put(folder, 1, blockedBy=["2"])
    put(folder, 2)
    task = tasks.claim(owner="lead")
    assert (task.id, task.owner, task.status) == ("2", "lead", "in_progress")
    for task_id, reason in (("1", "blocked by 2"), ("2", "owned by lead"), (None, "no task")):
        with pytest.raises(Refused, match=reason):
            tasks.claim(task_id, owner="tester")


def test_threads_that_share_a_list_get_their_own_ids_and_one_wins_a_claim(tasks):
    def claim(owner):
        with suppress(Refused):
            return tasks.claim("1", owner=owner).owner

    with ThreadPoolExecutor(6) as pool:
        assert sorted(task.id for task in pool.map(tasks.create, "abcdef")) == list("123456")
        assert list(filter(None, pool.map(claim, "abcdef"))) == [tasks.get("1").owner]


def test_delete_saves_to_history_cleans_edges_and_retires_the_id(tasks, folder):
    put(folder, 1, blockedBy=["2"])
    put(folder, 2, blocks=["1"])
    deleted = tasks.delete("2")
    assert on_disk(folder) == {"1": record(1)}
    assert [each.task.to_dict() for each in History().tasks(History().runs()[0].id)] == [
        deleted.to_dict()
    ]
    assert tasks.create("Next").id == "3"


def test_delete_deletes_nothing_that_history_cannot_keep(tasks, folder):
    put(folder, 1)
    append(History().path, b"not a database" * 100)
    with pytest.raises(TaskpanelError, match="history"):
        tasks.delete("1")
    assert list(on_disk(folder)) == ["1"]


def test_subscribe_gives_the_list_now_and_on_each_change_and_only_reads(tasks, folder):
    put(folder, 1)
    put(folder, 2, blockedBy=["1"])
    heard = []
    stop = tasks.subscribe(heard.append)
    first = wait_until(lambda: heard)[0]
    put(folder, 1, "completed")
    put(folder, 2, "completed", blockedBy=["1"])
    wait_until(lambda: heard[-1].complete)
    stop()
    assert isinstance(first, taskpanel.Snapshot)
    assert (first.done, first.total, first.problems) == (0, 2, ())
    assert (first.open_blockers("2"), heard[-1].open_blockers("2")) == (("1",), ())
    assert not History().path.exists()


def test_a_checklist_is_imported_unlinked_and_carried(folder):
    old, new = TaskList("old"), TaskList("work")
    made = old.import_checklist("- [x] a\n- [ ] b\n- [ ] c\n- [ ] d", chain=True)
    assert [task.blocked_by for task in made] == [(), ("1",), ("2",), ("3",)]
    assert old.update("3", remove_blocks="4").blocks == ()
    copies = [(task.id, task.subject, task.blocked_by) for task in new.carry_from(old)]
    assert copies == [("1", "b", ()), ("2", "c", ("1",)), ("3", "d", ())]
    assert new.carry_from(old) == []


def test_a_read_only_panel_stops_no_program(folder, monkeypatch):
    monkeypatch.setenv("TASKPANEL_READ_ONLY", "1")
    tasks = TaskList("work")
    assert tasks.delete(tasks.create("One").id).subject == "One"
