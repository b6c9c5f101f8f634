import sqlite3
from contextlib import closing

import pytest

from taskpanel.history.database import FORMAT_VERSION
from taskpanel.history.model import HistoryError
from tests.support.observations import WORK, look, story, written


def run_sql(history, statement):
    with closing(sqlite3.connect(history.path, isolation_level=None)) as db:
        return db.execute(statement).fetchone()


@pytest.fixture(autouse=True)
def one_run(history):
    history.record(WORK, [look(2, written(1, 1))])


def test_the_file_states_its_format(history):
    assert run_sql(history, "PRAGMA user_version") == (FORMAT_VERSION,)


def test_a_newer_history_is_neither_read_nor_cleared(history):
    run_sql(history, f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = history.path.read_bytes()
    for attempt in (history.runs, history.clear):
        with pytest.raises(HistoryError, match="from a newer taskpanel"):
            attempt()
    assert history.path.read_bytes() == before


DAMAGE = {
    "not a database": lambda history: history.path.write_text("not a database " * 20),
    "cut short": lambda history: history.path.write_bytes(history.path.read_bytes()[:5000]),
    "a broken record": lambda history: run_sql(history, "UPDATE tasks SET record = '{'"),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_corrupt_history_says_to_clear_it_and_that_cures_it(history, damage):
    damage(history)
    with pytest.raises(HistoryError, match=r"history is corrupt.*--clear"):
        history.tasks(1)
    history.clear()
    history.record(WORK, [look(4, written(3, 2))])
    assert story(history) == [("open", ["Task 2"])]


def test_a_history_that_was_deleted_under_us_starts_again(history):
    history.path.unlink()
    history.record(WORK, [look(4, written(3, 2))])
    assert story(history) == [("open", ["Task 2"])]
