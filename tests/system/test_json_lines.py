import shutil
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taskpanel.errors import Unreadable
from taskpanel.system import json_lines
from taskpanel.system.json_lines import Position, parse_beginning, quick_parser, read_chunk


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.jsonl"


def read(path, position=None, tail=None):
    """Returns the lines after the position, and the position after them."""
    lines, position, has_more = [], position or Position(), True
    while has_more:
        chunk = read_chunk(path, position, tail)
        lines += chunk.data.splitlines()
        position, has_more = chunk.end, chunk.has_more
    return lines, position


def test_half_a_line_waits_for_its_end(log):
    log.write_bytes(b'{"a":1}\n{"b":{}')
    lines, position = read(log)
    assert lines == [b'{"a":1}']
    log.write_bytes(b'{"a":1}\n{"b":{}}')
    assert read(log, position)[0] == [b'{"b":{}}']


def test_a_tail_begins_with_a_whole_line(log):
    log.write_bytes(b"first\nsecond\nthird\n")
    assert read(log, tail=8)[0] == [b"third"]
    assert read(log, tail=13)[0] == [b"second", b"third"]


@pytest.mark.parametrize("other", [b"x\n", b"uno\ndos\n", b"uno\ndos\ntres\n"])
def test_another_file_under_the_same_name_is_read_from_its_start(log, other):
    log.write_bytes(b"one\ntwo\n")
    position = read(log)[1]
    log.write_bytes(other)
    assert read(log, position)[0] == other.splitlines()


def test_a_copy_of_the_file_goes_on_where_the_original_was(log):
    log.write_bytes(b"one\n")
    position, copy = read(log)[1], shutil.copy(log, log.with_name("copy"))
    copy.write_bytes(b"one\ntwo\n")
    assert read(copy, position)[0] == [b"two"]


def test_a_missing_file_and_a_folder_raise(log):
    with pytest.raises(FileNotFoundError):
        read(log)
    with pytest.raises(Unreadable):
        read(log.parent)


def test_a_huge_line_gives_its_first_fields_in_bounded_memory(log):
    log.write_bytes(b'{"id":"a","text":"' + b"x" * 10 * json_lines.MAX_LINE_BYTES + b'"}\nnext\n')
    tracemalloc.start()
    (huge, after), _ = read(log)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (parse_beginning(huge)["id"], after) == ("a", b"next")
    assert peak < 4 * json_lines.MAX_LINE_BYTES


@pytest.mark.parametrize(
    ("line", "record"),
    [
        (b'{"id": "a", "other": 1}', {"id": "a", "other": 1}),
        (b'{"id": "\\ud83d"}', {"id": "\ud83d"}),
        (b'{"id": 7}', {"id": 7}),
        (b"[]", {}),
        (b"\xff{", {}),
    ],
)
def test_the_quick_parser_loses_no_line_that_json_can_read(line, record):
    assert quick_parser()(line) == record


@given(pieces=st.lists(st.text("ab\n", max_size=20), max_size=10))
def test_however_a_file_grows_each_line_is_given_once(tmp_path_factory, pieces):
    log, found, position = tmp_path_factory.mktemp("log") / "log", [], None
    for count in range(len(pieces) + 1):
        log.write_bytes("".join(pieces[:count]).encode())
        lines, position = read(log, position)
        found += lines
    assert found == log.read_bytes().split(b"\n")[:-1]
