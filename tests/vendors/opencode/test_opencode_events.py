import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from taskpanel.agents.events import (
    CallEnded,
    CallStarted,
    CommandRan,
    FileEdited,
    PlanSet,
    Tokens,
    TokensUsed,
)
from taskpanel.errors import Unreadable
from taskpanel.history.archive import History
from taskpanel.history.importing import catch_up
from taskpanel.settings.model import Settings
from taskpanel.vendors.opencode import translator
from tests.support.archives import assert_readers_agree
from tests.support.damage import assert_sound, damage
from tests.support.platforms import native

FINAL = [
    ("1", "Design the schema", "completed"),
    ("4", "Add an index", "in_progress"),
    ("2", "Write the migration", "pending"),
    ("3", "Drop the old table", "cancelled"),
]
both_formats = pytest.mark.parametrize("recording", ["run", "older-run"])


def read(rig, cursors=None):
    """The entries after `cursors`, read and noted as the importer would."""
    cursors, entries = {} if cursors is None else cursors, []
    for transcript in rig.provider.transcripts():
        stamp, cursor = cursors.get(transcript.key, (None, None))
        passages = [] if stamp == transcript.stamp else [*rig.provider.events(transcript, cursor)]
        for passage in passages:
            cursors[transcript.key] = transcript.stamp, json.loads(json.dumps(passage.cursor))
            entries += passage.events
        assert sum(passage.consumed for passage in passages) in (0, transcript.size)
    return in_order(entries)


def in_order(entries):
    # The older format moves a call's start when the call reports progress.
    entries = [each._replace(at=0) if isinstance(each, CallStarted) else each for each in entries]
    return sorted(entries, key=lambda entry: (entry.at, entry.id, type(entry).__name__))


def only(kind, entries):
    return [entry for entry in entries if isinstance(entry, kind)]


@both_formats
def test_steps_keep_their_ids_their_ages_and_a_status_that_we_lack(rig, recording):
    rig.play(recording)
    source = rig.source()
    since = {each.task.id: each.since for each in source.read(source.names()).seen}
    assert rig.rows(source) == FINAL and not source.writable
    assert since["2"] < since["4"] == since["1"]


def test_the_table_is_the_truth_whatever_text_it_holds(rig):
    rig.play("run")
    source = rig.source()
    rig.rows(source)
    rig.sql("UPDATE todo SET status = 'On Hold' WHERE position = 1")
    assert rig.rows(source)[1] == ("4", "Add an index", "on hold")
    rig.sql("DELETE FROM todo")
    assert rig.rows(source) == []


@both_formats
def test_lists_are_found_by_id_and_by_project(rig, recording):
    rig.play(recording)
    (known,) = rig.provider.lists()
    assert known.is_generated and known.project == rig.cwd
    assert list(rig.provider.lists_by_id(known.ref.name[:16].upper())) == [known]
    assert list(rig.provider.lists_of_project("Project")) == [known]
    assert rig.provider.describe(known.ref) == known
    assert not [*rig.provider.lists_of_project("other"), *rig.provider.lists_by_id("work")]


@both_formats
def test_a_run_gives_its_plans_files_and_each_reply_once(rig, recording):
    rig.play(recording)
    entries = read(rig)
    assert [len(plan.steps) for plan in only(PlanSet, entries)] == [3, 4]
    names = [each.path.replace("\\", "/") for each in only(FileEdited, entries)]
    assert names == ["/project/schema.sql", "/project/schema.sql", "/project/notes.md"]
    assert [each.tokens for each in only(TokensUsed, entries)] == [Tokens(60, 10, 40)] * 12
    passages = [p for each in rig.provider.transcripts() for p in rig.provider.events(each, None)]
    assert len(passages) == 2
    assert {passage.info.list for passage in passages} == {rig.provider.latest_list().ref}


@pytest.mark.parametrize("recording", ["interactive", "older-interactive", "v2-interactive"])
def test_reading_at_each_moment_gives_what_one_reading_does(rig, recording, monkeypatch):
    cursors, entries = {}, []
    for moment in filter(None, (line.get("moment") for line in rig.recording(recording))):
        rig.play(recording, moment)
        entries += read(rig, cursors)
        assert "schema" not in json.dumps(cursors)
    monkeypatch.setattr(translator, "MESSAGES_IN_A_BATCH", 2)
    assert in_order(entries) == read(rig) != []
    assert read(rig, cursors) == []


def test_a_plan_in_a_message_that_never_ended_is_told_once(rig):
    lines, cursors = rig.recording("run"), {}
    first = next(line["part"] for line in lines if "part" in line)
    message = next(
        n["message"] for n in lines if n.get("message", {}).get("id") == first["message_id"]
    )
    completed = message["data"]["time"].pop("completed")
    rig.write(**lines[0], message=message)
    assert read(rig, cursors) == []
    rig.write(part=first)
    assert [type(entry) for entry in read(rig, cursors)] == [CallStarted, CallEnded, PlanSet]
    message["data"]["time"]["completed"] = completed
    rig.write(message={**message, "time_updated": completed + 9})
    assert [type(entry) for entry in read(rig, cursors)] == [TokensUsed]


def test_a_fork_repeats_entries_under_the_same_ids(rig):
    rig.play("run")
    original = read(rig)
    for line in rig.recording("run"):
        rig.write(**json.loads(json.dumps(line).replace("_2b", "_3b").replace("ses_d", "ses_e")))
    assert read(rig)[::2] == read(rig)[1::2] == original


def check_damaged(rig, data):
    rig.reset()
    rig.launch()
    lines = rig.recording(
        data.draw(st.sampled_from(["interactive", "older-interactive", "v2-interactive"]))
    )
    lines = lines[: data.draw(st.integers(8, len(lines)))]
    holders = [(row, key) for line in lines for row in line.values() for key in ("data", "json")]
    holders = [(row, key) for row, key in holders if isinstance(row, dict) and key in row]
    values = damage(data, [row[key] for row, key in holders])
    for (row, key), value in zip(holders, values, strict=True):
        row[key] = value
    for line in lines:
        rig.write(**line)
    assert_sound(rig.provider)


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_no_value_in_a_record_raises(rig, data):
    check_damaged(rig, data)


@pytest.mark.soak
@settings(max_examples=1000, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_no_value_in_a_record_raises_at_length(rig, data):
    check_damaged(rig, data)


@both_formats
def test_other_processes_import_the_same(rig, recording, monkeypatch, tmp_path):
    rig.play(recording)
    assert_readers_agree(monkeypatch, tmp_path)


def result_of(rig, tool, given, output="", **metadata):
    """Returns the commands and edits that one more completed call adds to a recording."""
    rig.play("run")
    before = read(rig)
    part = next(line["part"] for line in rig.recording("run") if "part" in line)
    state = {"status": "completed", "input": given, "output": output, "metadata": metadata}
    state["time"] = part["data"]["state"]["time"]
    data = {"type": "tool", "tool": tool, "callID": "new", "state": state}
    rig.write(part=part | {"id": "prt_new", "data": data})
    return [each for each in only(CommandRan | FileEdited, read(rig)) if each not in before]


@pytest.mark.parametrize(
    ("output", "metadata", "expected"),
    [
        ("bad\n", {"exit": 3}, (3, "bad\n", False)),
        ("(no output)", {"exit": 0}, (0, "", False)),
        ("a\n\n<shell_metadata>\nTimed out\n</shell_metadata>", {"exit": None}, (None, "a", False)),
        (
            "...output truncated...\n\nFull output saved to: /x\n\n9\n\n10",
            {"exit": 2, "truncated": True},
            (2, "9\n\n10", True),
        ),
    ],
)
def test_a_command_has_its_own_exit_code_and_output(rig, output, metadata, expected):
    (command,) = result_of(rig, "bash", {"command": "make", "workdir": "lib"}, output, **metadata)
    assert (command.exit_code, command.output, command.is_output_cut) == expected
    assert command.cwd == rig.cwd / "lib"


def test_a_patch_gives_an_edit_for_each_file(rig):
    files = [
        {"filePath": "new.py", "type": "add", "patch": "--- a\n+++ b\n@@ -0,0 +1 @@\n+x\n"},
        {"filePath": "old.py", "type": "move", "movePath": "moved.py"},
    ]
    edits = result_of(rig, "apply_patch", {}, files=files)
    assert [(Path(each.path).name, each.change, each.diff) for each in edits] == [
        ("new.py", "created", "@@ -0,0 +1 @@\n+x\n"),
        ("moved.py", "updated", ""),
    ]
    assert [each.moved_from for each in edits] == ["", native("/project/old.py")]


@pytest.mark.parametrize(
    ("old", "new", "indent"),
    [
        ("        b()", "        c()", "    "),
        ("if a:\n\t    b()\n", "if a:\n\t    c()\n", "\t"),
        ("b()", "c()", ""),
        ("if a:\n  b( )", "if a:\n        c()", ""),
    ],
)
def test_a_diff_gets_back_the_indentation_that_the_edit_shows(rig, old, new, indent):
    diff = "@@ -5,3 +5,3 @@\n \n {0}if a:\n-{0}    b()\n+{0}    c()\n"
    given = {"filePath": "a.py", "oldString": old, "newString": new}
    (edit,) = result_of(rig, "edit", given, diff=diff.format(""))
    assert edit.diff == diff.format(indent)


def test_a_status_with_half_an_emoji_is_imported(rig):
    for line in rig.recording("run"):
        if "part" in line:
            line = json.loads(json.dumps(line).replace('"cancelled"', r'"done \ud83d"'))
        rig.write(**line)
    assert catch_up(history := History(), Settings())
    assert "done \ufffd" in [each.task.other_status for each in history.tasks(1)]


def test_a_session_that_cannot_be_read_raises_and_is_imported_later(rig):
    rig.play("run")
    transcript = rig.provider.transcripts()[0]
    rig.sql("ALTER TABLE part RENAME TO away")
    with pytest.raises(Unreadable):
        list(rig.provider.events(transcript, None))
    catch_up(history := History(), Settings())
    rig.sql("ALTER TABLE away RENAME TO part")
    assert catch_up(history, Settings()) and len(history.tasks(1)) == 4
