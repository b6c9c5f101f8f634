import json
import os
import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from taskpanel.agents.events import (
    CallStarted,
    CommandRan,
    FileEdited,
    PlanSet,
    TaskChanged,
    Tokens,
    TokensUsed,
)
from taskpanel.agents.transcripts.diffs import EMPTY_FILE
from taskpanel.errors import Unreadable
from taskpanel.history.archive import History
from taskpanel.history.importing import catch_up
from taskpanel.settings.model import Settings
from taskpanel.vendors.gemini import vendor
from tests.support.archives import assert_readers_agree
from tests.support.damage import assert_sound, damage
from tests.support.platforms import native


def read(rig, cursors=None):
    """The entries after `cursors`, which are moved on as the importer would store them."""
    cursors, entries = {} if cursors is None else cursors, []
    for transcript in rig.provider.transcripts():
        for passage in rig.provider.events(transcript, cursors.get(transcript.key)):
            cursors[transcript.key] = json.loads(json.dumps(passage.cursor))
            entries += passage.events
    return entries


def only(kind, entries):
    return [entry for entry in entries if isinstance(entry, kind)]


def test_a_run_gives_its_plans_files_and_each_reply_once(rig):
    rig.install("todos")
    entries = read(rig)
    plans = only(PlanSet, entries)
    assert [len(plan.steps) for plan in plans] == [3, 4]
    assert plans[0].at == pytest.approx(1798269706.225, abs=0.001)
    paths = [os.path.splitdrive(each.path)[1] for each in only(FileEdited, entries)]
    assert paths == [native("/project/schema.sql")] * 2
    assert [each.tokens for each in only(TokensUsed, entries)] == [Tokens(60, 10, 40)] * 8


@pytest.mark.parametrize("recording", ["todos", "tracker"])
def test_reading_after_each_line_gives_what_one_reading_does(rig, recording):
    path = rig.install(recording)
    whole, lines, cursors, entries = read(rig), path.read_text("utf-8").splitlines(True), {}, []
    path.unlink()
    for line in lines:
        rig.append(path, line)
        entries += read(rig, cursors)
        assert "schema" not in json.dumps(cursors)
    assert entries == whole
    assert read(rig, cursors) == []


def test_the_trackers_changes_are_told_but_for_the_one_refused(rig):
    rig.install("tracker")
    changes = only(TaskChanged, read(rig))
    assert [(c.task_id, c.is_new, c.fields.get("status")) for c in changes] == [
        ("4b2b6c", True, "pending"),
        ("43dc7b", True, "pending"),
        ("62b690", True, "pending"),
        ("62b690", False, None),
        ("4b2b6c", False, "in_progress"),
        ("4b2b6c", False, "completed"),
        ("43dc7b", False, "in_progress"),
        ("62b690", False, "pending"),
    ]
    assert changes[3].fields == {"blockedBy": ["43dc7b"]}
    assert changes[-1].fields["otherStatus"] == "blocked"


def test_a_subagent_speaks_for_its_leads_list(rig):
    rig.install("interactive")
    (nested,) = (each for each in rig.provider.transcripts() if "session-" not in each.key)
    (passage,) = rig.provider.events(nested, None)
    (lead,) = rig.provider.lists_by_id("51d0")
    assert (passage.info.list, passage.info.project) == (lead.ref, rig.cwd)
    assert len(only(TokensUsed, passage.events)) == 4


def test_an_older_chat_is_told_once_and_keeps_its_ids_when_resumed(rig):
    path, cursors = rig.install("older"), {}
    entries = read(rig, cursors)
    assert (len(only(PlanSet, entries)), len(only(FileEdited, entries))) == (2, 2)
    assert read(rig, cursors) == []
    header = json.loads(path.read_text("utf-8"))
    messages = header.pop("messages")
    rig.append(path.with_suffix(".jsonl"), header, *messages)
    assert read(rig, cursors) == entries and len(cursors) == 1


def check_damaged(rig, data):
    shutil.rmtree(rig.project, ignore_errors=True)
    rig.table.rows.clear()
    rig.launch()
    rig.install(data.draw(st.sampled_from(["todos", "tracker", "older", "interactive"])))
    path = data.draw(st.sampled_from(sorted(rig.project.rglob("*.json*"))))
    text = path.read_text("utf-8")
    lines = text.splitlines() if path.suffix == ".jsonl" else [text]
    path.unlink()
    rig.append(path, *(json.dumps(each) + "\n" for each in damage(data, [*map(json.loads, lines)])))
    assert_sound(rig.new_provider())


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_no_value_in_a_file_raises(rig, data):
    check_damaged(rig, data)


@pytest.mark.soak
@settings(max_examples=3000, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_no_value_in_a_file_raises_at_length(rig, data):
    check_damaged(rig, data)


def test_history_has_the_trackers_tasks_in_the_order_of_their_creation(rig):
    rig.install("tracker")
    assert catch_up(history := History(), Settings())
    assert [each.task.id for each in history.tasks(1)] == ["4b2b6c", "43dc7b", "62b690"]


@pytest.mark.parametrize("recording", ["todos", "tracker", "older"])
def test_other_processes_import_the_same(rig, recording, monkeypatch, tmp_path):
    rig.install(recording)
    assert_readers_agree(monkeypatch, tmp_path)


def wrapped(text):
    return f"<untrusted_context>\n{text}\nProcess Group PGID: 9\n</untrusted_context>"


@pytest.mark.parametrize(
    ("response", "shown", "expected"),
    [
        (wrapped("Output: bad\nExit Code: 3"), "bad", (3, "bad", False)),
        (wrapped("Output: (empty)"), "", (0, "", False)),
        (wrapped("Output: a\nExit Code: 7"), "a\nExit Code: 7", (0, "a\nExit Code: 7", False)),
        (wrapped("Output: (empty)\nSignal: 9"), "Terminated", (None, "", False)),
        (wrapped("Output: a\nError: spawn failed"), "a", (None, "a\nError: spawn failed", False)),
        (wrapped("Output: a\nExit Code: 1\nBackground PIDs: 4, 5"), "a", (1, "a", False)),
        ("Output too large.\n" + wrapped("Output: 1\nExit Code: 2"), "1\n2", (2, "1", True)),
        ("Command moved to background (PID: 9).", "Command moved", (None, "", True)),
    ],
)
def test_a_command_has_its_own_exit_code_and_output(rig, response, shown, expected):
    call = {"name": "run_shell_command", "status": "success", "resultDisplay": shown}
    call |= {"args": {"command": "make", "dir_path": "lib"}}
    call |= {"result": [{"functionResponse": {"response": {"output": response}}}]}
    reply = {"id": "m", "timestamp": "2026-12-26T07:29:00Z", "type": "gemini", "toolCalls": [call]}
    rig.append(rig.play("todos", '"go"'), reply)
    (command,) = only(CommandRan, read(rig))
    assert (command.exit_code, command.output, command.is_output_cut) == expected
    assert command.cwd == rig.cwd / "lib"


def test_a_new_empty_file_has_a_diff(rig):
    shown = {"filePath": "a.py", "fileDiff": "--- a\n+++ b\n", "newContent": "", "isNewFile": True}
    call = {"name": "write_file", "status": "success", "resultDisplay": shown}
    reply = {"id": "m", "timestamp": "2026-12-26T07:29:00Z", "type": "gemini", "toolCalls": [call]}
    rig.append(rig.play("todos", '"go"'), reply)
    assert [each.diff for each in only(FileEdited, read(rig))] == [EMPTY_FILE]


def test_a_command_that_was_refused_gives_none(rig):
    rig.install("interactive")
    assert [each.command for each in only(CommandRan, read(rig))].count("touch refused") == 0
    assert "touch refused" in [each.target for each in only(CallStarted, read(rig))]


def test_a_status_with_half_an_emoji_is_imported(rig):
    path = rig.install("todos")
    path.write_bytes(path.read_bytes().replace(b'"status":"cancelled"', rb'"status":"x \ud83d"'))
    assert catch_up(history := History(), Settings())
    assert "x \ufffd" in [each.task.other_status for each in history.tasks(1)]


def test_a_chat_that_cannot_be_read_raises_and_is_imported_later(rig, monkeypatch):
    rig.install("older")
    with monkeypatch.context() as patch:
        patch.setattr(vendor, "MAX_WHOLE_FILE_BYTES", 100)
        with pytest.raises(Unreadable):
            read(rig)
        catch_up(history := History(), Settings())
    assert catch_up(history, Settings()) and len(history.tasks(1)) == 4
