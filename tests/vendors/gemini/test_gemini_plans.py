import json

import pytest

from taskpanel.vendors.gemini import vendor

FINAL = [
    ("1", "Design the schema", "completed"),
    ("4", "Add an index", "in_progress"),
    ("2", "Write the migration", "pending"),
    ("3", "Drop the old table", "cancelled"),
]


def opened(rig):
    (known,) = rig.provider.lists()
    return rig.provider.open(known.ref)


@pytest.mark.parametrize("recording", ["todos", "older"])
def test_steps_keep_their_ids_and_a_status_that_we_lack(rig, recording):
    rig.install(recording)
    assert rig.rows() == FINAL
    assert not opened(rig).writable


def test_only_a_call_that_succeeded_moves_the_plan(rig):
    rig.launch()
    rig.play("todos", "write_todos", "scheduled")
    source = rig.provider.open(rig.agent().list.ref)
    assert rig.rows(source) == []
    rig.play("todos", "write_todos", "success")
    assert len(rig.rows(source)) == 3
    rig.play("todos", "write_todos", '"error"')
    assert rig.rows(source) == []
    rig.play("todos", "Done for now")
    assert rig.rows(source) == FINAL


def test_a_rewind_brings_back_the_plan_before_it(rig):
    path = rig.install("todos")
    source = opened(rig)
    rig.rows(source)
    line = next(line for line in path.read_text("utf-8").splitlines() if "Add an index" in line)
    rig.append(path, {"$rewindTo": json.loads(line)["id"]})
    assert rig.rows(source) == rig.rows() != FINAL
    assert [task.status for task in source.tasks] == ["in_progress", "pending", "pending"]


def test_a_plan_of_an_unknown_shape_marks_the_last_as_old(rig):
    path = rig.install("todos")
    call = {"id": "x", "name": "write_todos", "status": "success", "args": {"items": []}}
    rig.append(
        path,
        {"id": "m", "timestamp": "2026-12-26T07:29:00Z", "type": "gemini", "toolCalls": [call]},
    )
    source = opened(rig)
    assert rig.rows(source) == FINAL
    assert "format" in source.outdated


def test_an_older_chat_that_is_torn_or_too_large_keeps_its_plan(rig, monkeypatch):
    path = rig.install("older")
    source, whole = opened(rig), path.read_bytes()
    rig.rows(source)
    path.write_bytes(whole[:500])
    assert rig.rows(source) == [] and source.problems == {path.name: "invalid JSON"}
    path.write_bytes(b"\xef\xbb\xbf" + whole.replace(b"\n", b"\r\n"))
    assert rig.rows(source) == [] and not source.problems and len(source.tasks) == 4
    monkeypatch.setattr(vendor, "MAX_WHOLE_FILE_BYTES", 100)
    path.write_bytes(whole)
    assert rig.rows(source) == [] and "larger" in source.problems[path.name]


def test_the_tracker_stands_in_the_chats_order_with_its_dependencies(rig):
    rig.install("tracker")
    assert rig.rows() == [
        ("4b2b6c", "Design the schema", "completed"),
        ("43dc7b", "Write both migrations", "in_progress"),
        ("62b690", "Drop the old table", "blocked"),
    ]
    source = opened(rig)
    task = source.read(source.names()).seen[1].task
    assert (task.blocked_by, task.blocks) == (("4b2b6c",), ("62b690",))
    assert task.description == "Up and down" and not source.writable


def test_the_tracker_gives_only_what_changed(rig):
    rig.install("tracker")
    source = opened(rig)
    rig.rows(source)
    new = source.folder / "000000.json"
    new.write_text("{")
    assert rig.rows(source) == [] and not source.has_good(new.name)
    new.write_text(json.dumps({"id": "000000", "title": "Last", "status": "open"}))
    (seen,) = source.read([new.name]).seen
    assert (seen.position, seen.task.status, source.problems) == (3, "pending", {})
    new.unlink()
    assert source.read(source.names()).gone == ["000000"]


def test_lists_are_found_by_id_and_by_project(rig):
    rig.install("todos")
    rig.clock.advance(5)
    rig.play("interactive", '"go"')
    (known,) = rig.provider.lists_by_id("1FD4")
    assert (known.title, known.is_generated) == ("project", True)
    assert list(rig.provider.lists_of_project("Project")) == [known]
    assert rig.provider.describe(known.ref) == rig.provider.latest_list() == known
    assert not list(rig.provider.lists_by_id("1fd4e7a0-0"))
    assert not list(rig.provider.lists_of_project("other"))


def test_esc_takes_the_prompt_back_but_keeps_the_plan(rig):
    path = rig.install("todos")
    source = opened(rig)
    rig.rows(source)
    line = next(line for line in path.read_text("utf-8").splitlines() if '"go"' in line)
    rewind = {"$rewindTo": json.loads(line)["id"]}
    note = {"timestamp": "2026-12-26T07:29:00Z", "type": "info", "content": "Request cancelled."}
    rig.append(path, note, rewind)
    assert rig.rows(source) == [] and len(source.tasks) == 4 and rig.rows() == FINAL
    rig.append(path, rewind)
    assert rig.rows(source) == [] and source.tasks == []
