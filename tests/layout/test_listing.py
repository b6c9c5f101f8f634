import pytest

from taskpanel.layout.listing import Filter, Listing, search
from tests.layout.tables import ids, table_of, waiting
from tests.support.ledgers import record

MIXED = table_of(
    record(1, "completed"),
    waiting(2, 3),
    record(3, owner="Ops", description="Rotate the keys"),
    record(10, "in_progress", activeForm="Shipping it"),
    later=[record(11, "completed")],
)


def test_tasks_stand_in_natural_id_order_when_all_fit():
    table = table_of(*(record(key) for key in ("11", "task_9_0042", "2", "10", "1")))
    assert ids(Listing(table, 5)) == ["1", "2", "10", "11", "task_9_0042"]
    assert ids(Listing(MIXED, 5)) == ["1", "2", "3", "10", "11"]


def test_when_not_all_fit_they_go_running_fresh_ready_blocked_done():
    assert ids(Listing(MIXED, 4)) == ["10", "11", "3", "2", "1"]


def test_fresh_completions_never_push_a_running_task_out():
    table = table_of(record(9, "in_progress"), later=[record(n, "completed") for n in range(1, 8)])
    assert Listing(table, 3).window(0, 1)[0].entry.task.id == "9"


@pytest.mark.parametrize(
    ("shown", "width", "line"),
    [
        (0, 60, "5 more: 1 running, 2 pending, 2 done"),
        (2, 60, "3 more: 2 pending, 1 done"),
        (0, 28, "1 running, 2 pending, 2 done"),
        (0, 22, "1 run, 2 pend, 2 done"),
    ],
)
def test_the_last_line_counts_what_is_hidden_by_status(shown, width, line):
    listing = Listing(MIXED, 3)
    assert listing.hidden(listing.window(0, shown), width) == line


def test_the_cursor_keeps_a_row_but_never_a_running_tasks():
    listing = Listing(MIXED, 3)
    assert listing.truncated(2, cursor=4) == [0, 4]
    assert listing.truncated(1, cursor=4) == [0]


@pytest.mark.parametrize(
    ("only", "expected"),
    [(Filter.OPEN, ["2", "3", "10"]), (Filter.READY, ["3"]), (Filter.BLOCKED, ["2"])],
)
def test_filters(only, expected):
    assert ids(Listing(MIXED, 9, only)) == expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SHIPPING", ["10"]),
        ("keys rotate", ["3"]),
        ("@ops", ["3"]),
        ("ops", ["3"]),
        ("#1", ["1"]),
        ("(", []),
    ],
)
def test_search_finds_by_text_owner_or_id(query, expected):
    assert ids(Listing(MIXED, 9, found=search(query).groups_in(MIXED))) == expected


def test_a_search_finds_an_accent_however_it_is_composed():
    table = table_of(record(1, subject="Cafe\u0301 menu"), record(2))
    assert [e.task.id for group in search("caf\u00e9").groups_in(table) for e in group] == ["1"]
