import json
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest

from taskpanel.history import formats
from taskpanel.history.model import HistoryError, Origin
from tests.support.observations import WORK, look, written

FIXTURES = Path(__file__).parents[1] / "fixtures" / "history"
PRINTED = json.loads((FIXTURES / "format-1.json").read_text())["runs"]
PLAN_RUN = 3


@pytest.fixture(autouse=True)
def format_1(history, clock):
    history.path.parent.mkdir(parents=True)
    shutil.copy(FIXTURES / "format-1.sqlite3", history.path)
    clock.epoch = moment(PRINTED[0]["lastSeen"]) + 100


def moment(text):
    return datetime.fromisoformat(text).timestamp()


def near(seconds):
    return seconds and pytest.approx(seconds, abs=0.002)


def version(history):
    with closing(sqlite3.connect(history.path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def assert_whole(history):
    assert [run.id for run in history.runs()] == [4, 3, 2, 1]
    for run, old in zip(history.runs(), PRINTED, strict=True):
        assert (run.origin.name, str(run.origin.path)) == (old["list"], old["path"])
        assert run.outcome == ("completed" if run.id == PLAN_RUN else old["outcome"])
        assert (run.done, run.total) == (old["done"], old["total"])
        assert run.last_seen == near(moment(old["lastSeen"]))
        for recorded, task in zip(history.tasks(run.id), old["tasks"], strict=True):
            events = [event | {"at": near(moment(event["at"]))} for event in task["events"]]
            assert [event._asdict() for event in recorded.events] == events
            assert (recorded.seconds, recorded.deleted) == (near(task["seconds"]), task["deleted"])
            assert recorded.task.to_dict().items() < task.items()


def test_format_1_is_read_whole_and_left_as_it_is(history):
    assert_whole(history)
    history.check_writable()
    assert history.path.read_bytes() == (FIXTURES / "format-1.sqlite3").read_bytes()


def test_the_first_write_brings_it_up_to_date_whole(history):
    history.record(WORK, [])
    assert version(history) == formats.FORMAT_VERSION
    assert_whole(history)


def test_a_migration_that_fails_halfway_changes_nothing(history, monkeypatch):
    monkeypatch.setattr(formats, "_STEPS", (*formats._STEPS, ("SELECT nothing",)))
    with pytest.raises(HistoryError):
        history.record(WORK, [])
    assert history.path.read_bytes() == (FIXTURES / "format-1.sqlite3").read_bytes()


def test_open_runs_go_on_under_their_ids_and_a_new_one_takes_the_next(history, clock):
    ledger, plan, now = history.run(2).origin, history.run(PLAN_RUN).origin, clock.wall() - 1
    assert plan.key == f"claude:{plan.name}"
    history.record(Origin(ledger.name, ledger.path), [look(now, written(now, 7))])
    history.record(plan._replace(path=Path("moved")), [look(now, written(now, 3))])
    history.record(WORK, [look(now, written(now, 1))])
    assert {run.id: run.total for run in history.runs()} == {1: 4, 2: 2, 3: 3, 4: 2, 5: 1}
