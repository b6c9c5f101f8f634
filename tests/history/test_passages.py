import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taskpanel.agents import passages
from taskpanel.agents.passages import stretches


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.jsonl"


def read(path, place=None, *markers, **options):
    """The lines, and the place as it would come back from storage."""
    found = list(stretches(path, place, markers, **options))
    lines = [line.data for stretch in found for line in stretch.lines]
    return lines, json.loads(json.dumps(found[-1].place)) if found else place


def test_only_whole_new_lines_with_a_marker_are_given(log):
    log.write_bytes(b"a 1\nb 2\nc 3\na ha")
    lines, place = read(log, None, b"a", b"c")
    assert lines == [b"a 1\n", b"c 3\n"]
    assert read(log, place, b"a") == ([], place)
    log.write_bytes(log.read_bytes() + b"lf\n")
    assert read(log, place, b"a")[0] == [b"a half\n"]


def test_a_marker_can_be_sought_in_the_head_of_a_line_only(log):
    log.write_bytes(b"a.....\n.....a\n")
    assert read(log, None, b"a", within=3)[0] == [b"a.....\n"]


@pytest.mark.parametrize("other", [b"x\n", b"uno\ndue\ntre\n"], ids=["shrunk", "replaced"])
def test_another_log_under_the_same_name_is_read_from_its_start(log, other):
    log.write_bytes(b"one\ntwo\n")
    place = read(log)[1]
    log.write_bytes(other)
    [stretch] = stretches(log, place)
    assert (stretch.restarted, stretch.consumed) == (True, len(other))


def test_a_log_that_was_copied_elsewhere_goes_on_where_it_was(log):
    log.write_bytes(b"one\n")
    copy = log.with_name("copy")
    copy.write_bytes(b"one\ntwo\n")
    [stretch] = stretches(copy, read(log)[1])
    assert ([line.data for line in stretch.lines], stretch.restarted) == ([b"two\n"], False)


def test_what_is_missing_or_no_file_gives_nothing(log):
    assert read(log) == read(log.parent) == ([], None)


def test_a_huge_line_is_cut_and_costs_no_more_memory_than_the_limit(log):
    log.write_bytes(b'{"type":"big","text":"' + b"x" * 40 * 2**20 + b'"}\n{"type":"next"}\n')
    tracemalloc.start()
    lines = [line for stretch in stretches(log, None) for line in stretch.lines]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [(line.record()["type"], line.is_cut) for line in lines] == [
        ("big", True),
        ("next", False),
    ]
    assert peak < 4 * passages.MAX_LINE_BYTES


@given(st.lists(st.text("ab\n", max_size=30).map(str.encode), max_size=6))
def test_however_a_log_grows_each_line_is_given_once(tmp_path_factory, pieces):
    path, place, lines = tmp_path_factory.mktemp("logs") / "log", None, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passages, "STRETCH_BYTES", 3)
        patch.setattr(passages, "MAX_LINE_BYTES", 5)
        for piece in pieces:
            with path.open("ab") as file:
                file.write(piece)
            more, place = read(path, place)
            lines += more
    assert lines == [(line + b"\n")[:5] for line in b"".join(pieces).split(b"\n")[:-1]]
