"""Oversized input is refused by name, under a cap on memory, and the rest is read."""

import json
import os
import tracemalloc

import pytest

from taskpanel.ledger import reader as reader_module
from taskpanel.ledger.reader import MAX_LIST_BYTES, LedgerReader
from tests.support.children import run_together
from tests.support.ledgers import put, record

MIB = 2**20

# Each makes about `size` bytes of JSON that take many times as much once parsed.
BALLAST = {
    "empty lists": lambda size: [[]] * (size // 3),
    "nested objects": lambda size: [json.loads('{"":' * 50 + "0" + "}" * 50)] * (size // 252),
    "short strings": lambda size: ["ab"] * (size // 5),
    "text with one emoji": lambda size: "x" * size + "🚀",
}


def put_compact(folder, task_id, **fields):
    text = json.dumps(record(task_id, **fields), separators=(",", ":"))
    put(folder, task_id).write_text(text)


def read_measured(folder):
    """The reader after one full read, and the most memory that the read took."""
    reader = LedgerReader(folder)
    tracemalloc.start()
    try:
        reader.read_all()
        return reader, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_huge_or_endless_file_is_refused_unread(folder):
    put(folder, 1)
    os.truncate(put(folder, 2), 1024 * MIB)
    (folder / "3.json").symlink_to("/dev/zero")
    reader, peak = read_measured(folder)
    assert reader.problems == {"2.json": "larger than 1 MiB", "3.json": "not a regular file"}
    assert list(reader.files) == ["1.json"]
    assert peak < MIB


def test_a_file_full_of_mistakes_costs_no_more_than_its_first(folder):
    put_compact(folder, 1, blocks=[None] * 100_000)
    reader, peak = read_measured(folder)
    assert reader.problems == {"1.json": "blocks has the wrong type"}
    assert peak < 5 * MIB


@pytest.mark.parametrize("kind", BALLAST)
def test_files_that_swell_when_parsed_stop_at_the_lists_cap(folder, monkeypatch, kind):
    monkeypatch.setattr(reader_module, "MAX_LIST_BYTES", 4 * MIB)
    for task_id in range(100):
        put_compact(folder, task_id, ballast=BALLAST[kind](20_000))
    reader, peak = read_measured(folder)
    assert set(reader.problems.values()) == {"the list needs more than 4 MiB"}
    assert 0 < len(reader.files) == 100 - len(reader.problems)
    assert peak < 5 * MIB


@pytest.mark.soak
@pytest.mark.parametrize("kind", BALLAST)
def test_a_process_that_reads_100_swelling_files_stays_near_the_cap(folder, kind):
    ballast = BALLAST[kind](1_000_000)
    for task_id in range(100):
        put_compact(folder, task_id, ballast=ballast)
    code = """
        import psutil
        from taskpanel.ledger.reader import LedgerReader
        before = psutil.Process().memory_info().rss
        reader = LedgerReader(folder)
        reader.read_all()
        result = len(reader.files), psutil.Process().memory_info().rss - before
    """
    [(read, growth)] = run_together(code, folder)
    print(f"\n{kind}: read {read} of 100 files and grew by {growth // MIB} MiB")
    assert 0 < read < 100
    assert growth < 1.25 * MAX_LIST_BYTES
