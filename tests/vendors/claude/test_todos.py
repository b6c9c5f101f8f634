import json
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from taskpanel.agents.transcripts.reading import GLANCE_BYTES
from taskpanel.system import json_lines
from taskpanel.vendors.claude.vendor import TodoFile
from tests.support.agent_files import append, line, pad, todo, todo_line
from tests.support.platforms import IS_WINDOWS, make_fifo
from tests.support.todos import todos_in


@pytest.fixture
def path(tmp_path):
    return tmp_path / "session.jsonl"


@pytest.fixture
def source(path):
    return todos_in(path)


def subjects(source):
    source.read(source.names())
    return [task.subject for task in source.tasks]


def test_the_last_list_is_the_list(path, source):
    append(path, todo_line(todo("Old")))
    newest = todo("Read", "completed"), todo("Fix", "in_progress")
    append(path, todo_line(*newest, timestamp="2026-01-01T00:00:00.000Z") + line(type="user"))
    seen = source.read(source.names()).seen
    assert [(each.task.id, each.task.label) for each in seen] == [("1", "Read"), ("2", "Doing Fix")]
    assert {each.written for each in seen} == {1767225600}


def test_only_todos_that_differ_are_reported(path, source):
    append(path, todo_line(todo("Read"), todo("Fix"), todo("Ship")))
    subjects(source)
    append(path, todo_line(todo("Read"), todo("Fix", "completed")))
    changes = source.read(source.names())
    assert ([each.task.id for each in changes.seen], changes.gone) == (["2"], ["3"])


def test_200_mb_opens_with_the_same_glance_as_20_mb(tmp_path, bytes_read):
    costs = []
    for megabytes in (20, 200):
        path = pad(append(tmp_path / f"{megabytes}.jsonl", line(cwd="/")), megabytes)
        append(path, todo_line(todo("Read")) + line(text="x" * 1000))
        assert subjects(todos_in(path)) == ["Read"]
        costs.append(bytes_read())
    assert 0 < costs[0] == costs[1] < GLANCE_BYTES * 1.05


def test_after_that_only_what_is_appended_is_read(path, source, bytes_read):
    append(pad(path, 1), todo_line(todo("Read")))
    subjects(source)
    bytes_read()
    append(path, line(text="x" * 5000))
    assert subjects(source) == ["Read"]
    assert 5000 < bytes_read() < 8000
    assert subjects(source) == ["Read"]
    assert bytes_read() < 3000


def test_a_list_far_from_the_end_is_found_when_asked_for_by_name(path, source):
    pad(append(path, todo_line(todo("Read"))), 20)
    assert subjects(source) == ["Read"]


def test_a_last_line_cut_at_any_byte_keeps_the_list_before_it(path, source):
    append(path, todo_line(todo("Old")))
    for byte in todo_line(todo("New"))[:-1]:
        assert subjects(source) == subjects(todos_in(path)) == ["Old"]
        assert not source.problems
        append(path, bytes([byte]))
    assert subjects(source) == ["New"]


def test_a_line_past_the_limit_is_named_and_not_loaded(path, source, bytes_read):
    append(path, todo_line(todo("Old")))
    subjects(source)
    append(path, todo_line(todo("x" * json_lines.MAX_LINE_BYTES)))
    assert subjects(source) == ["Old"]
    assert "longer than 4 MiB" in source.outdated
    append(path, todo_line(todo("New")))
    assert (subjects(source), source.outdated) == (["New"], None)


def test_the_todos_of_a_subagent_in_its_leads_transcript_are_not_the_leads(path, source):
    append(path, todo_line(todo("Own")) + todo_line(isSidechain=True) * 1000)
    assert subjects(source) == ["Own"]


def test_one_bad_todo_is_named_and_the_rest_show(path, source):
    append(path, todo_line(todo("Read"), None, todo("Ship")))
    assert subjects(source) == ["Read", "Ship"]
    assert "todo 2" in source.problems[path.name]


def test_a_transcript_that_is_cut_replaced_or_deleted_is_read_afresh(path, source):
    append(path, todo_line(todo("First of all")))
    subjects(source)
    path.write_bytes(line())
    assert subjects(source) == []
    append(path.with_name("new"), todo_line(todo("Second"))).replace(path)
    assert subjects(source) == ["Second"]
    path.unlink()
    assert (subjects(source), source.problems) == ([], {})


@pytest.mark.parametrize("make", [make_fifo, os.mkdir])
def test_what_is_not_a_file_is_named_and_never_waited_on(path, source, make):
    make(path)
    assert subjects(source) == []
    assert ("denied" if IS_WINDOWS else "file") in source.problems[path.name]


def test_an_old_todos_file_is_read_and_keeps_its_list_in_mid_write(tmp_path):
    source = TodoFile(tmp_path / "s-agent-s.json")
    old_shape = {"content": "Read", "status": "in_progress", "priority": "high", "id": "read-it"}
    source.path.write_text(json.dumps([old_shape]))
    assert subjects(source) == ["Read"]
    assert source.tasks[0].label == "Read"
    for text in ("[{", "{}"):
        source.path.write_text(text)
        assert subjects(source) == ["Read"]
        assert source.problems
    source.path.write_text("[]")
    assert (subjects(source), source.problems) == ([], {})


TEXTS = st.text(max_size=20) | st.just('"newTodos":[]')
LISTS = st.lists(TEXTS, max_size=3)
NOISE = st.one_of(
    TEXTS.map(lambda text: line(message=text)),
    LISTS.map(lambda texts: todo_line(*map(todo, texts), isSidechain=True)),
    st.sampled_from([line(newTodos=[]), line(toolUseResult={"newTodos": 3}), b'["newTodos"]\n']),
    st.binary(max_size=20).map(lambda junk: b'{"newTodos"' + junk + b"!\n"),
)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(LISTS | NOISE, max_size=8),
    st.lists(st.integers(1, 150), min_size=1, max_size=5),
    st.integers(11, 200),
)
def test_however_a_transcript_arrives_the_reader_has_its_last_whole_list(
    path, monkeypatch, records, chunk_sizes, block
):
    monkeypatch.setattr(json_lines, "CHUNK_BYTES", block)
    data, lists = b"", [(0, [])]
    for each in records:
        data += each if isinstance(each, bytes) else todo_line(*map(todo, each))
        if isinstance(each, list):
            lists.append((len(data) - 1, each))
    path.write_bytes(b"")
    source, size = todos_in(path), 0
    while size < len(data):
        for chunk_size in chunk_sizes:
            append(path, data[size : size + chunk_size])
            size += chunk_size
            expected = [texts for end, texts in lists if end <= size][-1]
            assert subjects(source) == subjects(todos_in(path)) == expected
