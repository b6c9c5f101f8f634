import sqlite3
from contextlib import closing

import pytest

from taskpanel.history.model import FORMAT_VERSION, HistoryError
from tests.support.children import run_together
from tests.support.observations import WORK, look, story, written
from tests.support.platforms import not_on_windows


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
    "a broken record": lambda history: run_sql(history, "UPDATE facts SET content = '{'"),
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


def test_checking_that_history_is_writable_changes_nothing(history):
    before = history.path.read_bytes(), history.path.stat().st_mtime_ns
    history.check_writable()
    assert (history.path.read_bytes(), history.path.stat().st_mtime_ns) == before
    history.path.unlink()
    history.check_writable()
    assert list(history.path.parent.iterdir()) == []


def test_the_check_finds_a_read_only_history(history, monkeypatch):
    connect, uri = sqlite3.connect, f"{history.path.as_uri()}?mode=ro"
    monkeypatch.setattr(sqlite3, "connect", lambda _, **options: connect(uri, uri=True, **options))
    with pytest.raises(HistoryError, match="is read-only"):
        history.check_writable()


@not_on_windows("limit on the size of files")
def test_the_check_finds_a_disk_that_takes_no_more(history, folder):
    code = """
        import resource
        from taskpanel.history.model import HistoryError
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        try:
            result = History().check_writable()
        except HistoryError as error:
            result = str(error)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    """
    [result] = run_together(code, folder, 1)
    assert "disk" in result
