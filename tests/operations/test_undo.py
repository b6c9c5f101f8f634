import shutil

import pytest

from taskpanel.errors import NotFound, Refused
from tests.support.ledgers import on_disk, put

ACTS = {
    "fields": lambda editor: editor.update("2", subject="B", owner="qa", metadata={"a": 1}),
    "status": lambda editor: editor.update("2", status="completed"),
    "claim": lambda editor: editor.claim("1", "qa"),
    "link": lambda editor: editor.update("2", add_blocks=["4"]),
    "link again": lambda editor: editor.update("2", add_blocks=["3"]),
    "unlink": lambda editor: editor.update("2", remove_blocked_by=["1"], remove_blocks=["3"]),
    "turn round": lambda editor: editor.update("2", remove_blocked_by=["1"], add_blocks=["1"]),
    "delete": lambda editor: editor.delete("2"),
    "create": lambda editor: editor.create("New", blocked_by=["2"]),
    "import": lambda editor: editor.import_checklist("a\n[x] b\nc", chain=True),
}


@pytest.fixture(autouse=True)
def chain(folder):
    put(folder, 1, blocks=["2"])
    put(folder, 2, blockedBy=["1"], blocks=["3"], theirs=[1])
    put(folder, 3, blockedBy=["2"])
    put(folder, 4)


@pytest.mark.parametrize("name", ACTS)
def test_undo_leaves_every_task_as_it_was(editor, folder, name):
    before = on_disk(folder)
    edit = ACTS[name](editor)
    assert on_disk(folder) != before or name == "link again"
    editor.undo(edit)
    assert on_disk(folder) == before


@pytest.mark.parametrize("name", ACTS)
def test_undo_refuses_once_the_task_has_changed(editor, folder, name):
    edit = ACTS[name](editor)
    put(folder, edit.ids[-1], description="The agent's")
    changed = on_disk(folder)
    with pytest.raises(Refused, match=r"has changed since|again"):
        editor.undo(edit)
    assert on_disk(folder) == changed


def test_undo_keeps_what_happened_to_other_tasks(editor, folder):
    edit = editor.delete("2")
    editor.update("3", status="completed")
    editor.delete("1")
    editor.undo(edit)
    tasks = on_disk(folder)
    assert (tasks["2"]["blockedBy"], tasks["2"]["blocks"]) == ([], ["3"])
    assert (tasks["3"]["status"], tasks["3"]["blockedBy"]) == ("completed", ["2"])


def test_a_dependency_that_only_the_other_task_knew_of_comes_back(editor, folder):
    put(folder, 5, blockedBy=["4"])
    editor.undo(editor.delete("4"))
    assert on_disk(folder)["5"]["blockedBy"] == ["4"]


def test_a_deleted_task_is_not_put_into_a_list_that_was_begun_again(editor, folder):
    edit = editor.delete("2")
    shutil.rmtree(folder)
    put(folder, 1, subject="A new plan")
    with pytest.raises(Refused, match="no longer the list"):
        editor.undo(edit)
    assert list(on_disk(folder)) == ["1"]


def test_an_edit_of_a_task_that_has_gone_is_not_undone(editor, folder):
    edit = editor.update("4", owner="qa")
    (folder / "4.json").unlink()
    with pytest.raises(NotFound):
        editor.undo(edit)


def test_an_edit_is_undone_only_in_its_own_list(editor, ref):
    edit = editor.update("4", owner="qa")
    with pytest.raises(Refused, match="made in other"):
        editor.undo(edit._replace(ref=ref._replace(name="other", path=ref.path / "other")))


def test_a_carry_that_was_undone_can_be_made_again(editor, ref):
    old = ref._replace(name="old", path=ref.path.with_name("old"))
    put(old.path, 1, subject="Left")
    edit = editor.carry_from(old)
    assert not editor.carry_from(old).tasks
    editor.undo(edit)
    assert [task.subject for task in editor.carry_from(old).tasks] == ["Left"]
