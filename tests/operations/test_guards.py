import shutil
import subprocess
import sys

import pytest

from taskpanel.agents.lists.choice import Choice, FoundBy
from taskpanel.agents.model import KnownList
from taskpanel.errors import Refused, TaskpanelError
from taskpanel.history.archive import History
from taskpanel.ledger.format import decode
from taskpanel.operations.edits.editor import (
    ChangedMeanwhile,
    ListEditor,
    Replaced,
    editor_outside_panel,
)
from taskpanel.operations.edits.recording import restore_run
from taskpanel.settings.model import Settings
from taskpanel.ui.panel import why_read_only
from tests.support.archives import in_history
from tests.support.ledgers import on_disk, put, record

READ_ONLY = Settings(read_only=True)


def seen(path):
    return decode(path.read_bytes())


@pytest.mark.parametrize(
    ("differences", "reason"),
    [
        ({"list": None}, "no list"),
        ({"found_by": FoundBy.GUESS}, "a guess"),
        ({"found_by": FoundBy.RECENT}, "a guess"),
        ({"found_by": FoundBy.PREFIX, "is_near_miss": True}, "a guess"),
        ({"found_by": FoundBy.RECENT, "is_elsewhere": True}, "another project's"),
    ],
)
def test_a_list_that_may_not_be_the_one_meant_is_not_edited(ref, differences, reason):
    choice = Choice(KnownList(ref), FoundBy.NAMED)
    assert why_read_only(choice, True, Settings()) is None
    assert reason in why_read_only(choice._replace(**differences), True, Settings())


def test_a_plan_a_look_alike_and_a_read_only_panel_are_not_edited(ref):
    choice = Choice(KnownList(ref), FoundBy.AGENT)
    plan = choice._replace(list=KnownList(ref._replace(kind="codex")))
    for given in ((choice, True, READ_ONLY), (choice, False, Settings()), (plan, True, Settings())):
        assert why_read_only(*given) == "This list is read-only"


@pytest.mark.parametrize(
    "act",
    [
        lambda editor: editor.create("New"),
        lambda editor: editor.update("1", status="completed"),
        lambda editor: editor.claim(None, "ci"),
        lambda editor: editor.delete("1"),
        lambda editor: editor.import_checklist("a"),
        lambda editor: editor.carry_from(editor.ref._replace(path=editor.ref.path / "other")),
        lambda editor: restore_run(1, READ_ONLY, History()),
    ],
)
def test_every_operation_of_a_read_only_panel_refuses(ref, folder, act):
    put(folder, 1)
    with pytest.raises(Refused, match="read-only"):
        act(ListEditor(KnownList(ref), READ_ONLY, History()))
    assert on_disk(folder) == {"1": record(1)}


@pytest.mark.parametrize(
    "act",
    [
        lambda editor: editor.delete("9"),
        lambda editor: editor.existing(["9"]),
        lambda editor: editor.claim(None, "me"),
    ],
)
def test_a_refusal_names_a_list_with_a_generated_id_by_its_title(ref, folder, act):
    put(folder, 1, "completed")
    known = KnownList(ref, agent_name="pricing", is_generated=True)
    with pytest.raises(TaskpanelError, match="in pricing"):
        act(ListEditor(known, Settings(), History()))


def test_the_panel_being_read_only_stops_no_command(ref):
    assert editor_outside_panel(ref, READ_ONLY).create("New").task.id == "1"


def test_a_run_is_restored_unless_history_is_off(editor, folder):
    put(folder, 1)
    editor.delete("1")
    run_id = History().runs()[0].id
    with pytest.raises(Refused, match="History is off"):
        restore_run(run_id, Settings(), None)
    assert restore_run(run_id, Settings(), History()).restored == ["1"]


@pytest.mark.parametrize(
    "act",
    [
        lambda editor, task: editor.delete(task),
        lambda editor, task: editor.update(task, status="completed"),
        lambda editor, task: editor.update(task, subject="Mine"),
        lambda editor, task: editor.update(task, owner="qa"),
    ],
)
def test_an_id_that_has_become_another_task_is_left_alone(editor, folder, act):
    task = seen(put(folder, 1))
    shutil.rmtree(folder)
    put(folder, 1, subject="A new plan")
    with pytest.raises(Replaced, match="now another task: A new plan"):
        act(editor, task)
    assert on_disk(folder) == {"1": record(1, subject="A new plan")}
    assert not in_history(History())


def test_a_task_replaced_while_history_is_written_is_not_deleted(editor, folder, monkeypatch):
    task, save = seen(put(folder, 1)), History.save

    def save_and_replace(*given):
        save(*given)
        put(folder, 1, subject="A new plan")

    monkeypatch.setattr(History, "save", save_and_replace)
    with pytest.raises(Replaced):
        editor.delete(task)
    assert on_disk(folder)["1"]["subject"] == "A new plan"


def test_a_field_that_the_agent_changed_is_saved_only_once_the_user_has_seen_it(editor, folder):
    task = seen(put(folder, 1, description="Old"))
    put(folder, 1, description="Old, and the agent's")
    with pytest.raises(ChangedMeanwhile, match="the description of task 1") as raised:
        editor.update(task, description="Mine")
    assert raised.value.fields == ("description",)
    assert on_disk(folder)["1"]["description"] == raised.value.present.description
    assert editor.update(raised.value.present, description="Both").task.description == "Both"


def test_a_renamed_task_is_known_by_its_description(editor, folder):
    task = seen(put(folder, 1, description="Why"))
    put(folder, 1, subject="Renamed", description="Why")
    with pytest.raises(ChangedMeanwhile) as raised:
        editor.update(task, subject="Mine")
    assert (raised.value.fields, raised.value.present.subject) == (("subject",), "Renamed")


def test_changes_to_other_fields_or_to_the_same_value_are_no_conflict(editor, folder):
    task = seen(put(folder, 1))
    put(folder, 1, "completed", owner="api")
    editor.update(task, subject="Mine", status="completed")
    assert on_disk(folder)["1"] == record(1, "completed", owner="api", subject="Mine")


def test_the_layer_loads_nothing_heavy_before_the_first_write():
    script = (
        "import sys, taskpanel.operations.edits.editor, taskpanel.operations.edits.recording;"
        "print({'pydantic', 'filelock'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
