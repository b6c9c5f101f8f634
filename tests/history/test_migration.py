"""Histories that released versions wrote open whole."""

import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest

from taskpanel.cli.history import run_record, session_record
from taskpanel.history import database, schema
from taskpanel.history.archive import History
from taskpanel.history.importing import catch_up
from taskpanel.history.model import FORMAT_VERSION, Origin
from taskpanel.settings.model import Settings
from tests.support.agent_files import append, session_id
from tests.support.archives import record_whole_list
from tests.support.children import run_together
from tests.support.conversations import Conversation
from tests.support.ledgers import put
from tests.support.observations import WORK, look, written
from tests.support.platforms import not_on_windows

FIXTURES = Path(__file__).parents[1] / "fixtures" / "history"
RECORDED_HOME = "/tmp/scratch-home"
# Format 1 called a finished plan open.
CORRECTED = {1: {3: {"outcome": "completed"}}, 2: {}, 3: {}}
linux_paths = not_on_windows("paths like those in the stored histories, which Linux wrote")


def printed(version, home=RECORDED_HOME):
    text = (
        (FIXTURES / f"format-{version}.json").read_text("utf-8").replace(RECORDED_HOME, str(home))
    )
    return [run | CORRECTED[version].get(run["id"], {}) for run in json.loads(text)["runs"]]


def moment(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.fixture
def install(history, clock):
    def install(version):
        history.path.parent.mkdir(parents=True)
        shutil.copy(FIXTURES / f"format-{version}.sqlite3", history.path)
        clock.epoch = moment(printed(version)[0]["lastSeen"]) + 100
        return history.path.read_bytes()

    return install


@pytest.fixture
def with_transcripts(history, install, home):
    """Format 2 in the home that it was written in, which has moved."""
    install(2)
    shutil.unpack_archive(FIXTURES / "format-2-home.zip", home)
    (home / ".gemini/tmp/project/.project_root").write_text(str(home / "project"))
    with closing(sqlite3.connect(home / ".local/share/opencode/opencode.db")) as db:
        # The recording was cut to the columns that the release read.
        db.executescript("ALTER TABLE session ADD version; ALTER TABLE session ADD revert")
    paths = {"runs": ["path", "key"], "lists": ["path", "key"], "changes": ["list"]}
    texts = {"runs": ["about"], "changes": ["about"], "transcripts": ["key"]}
    with closing(sqlite3.connect(history.path)) as db, db:
        for columns, kind in ((paths | {"transcripts": ["list"]}, "BLOB"), (texts, "TEXT")):
            for table, column in [(name, each) for name in columns for each in columns[name]]:
                moved = f"CAST(replace(CAST({column} AS TEXT), ?, ?) AS {kind})"
                db.execute(f"UPDATE {table} SET {column} = {moved}", (RECORDED_HOME, str(home)))


def version_of(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def as_far_as(new, old):
    """`new` with only the keys that `old` has."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_far_as(new[key], value) for key, value in old.items()}
    if isinstance(old, list) and len(old) == len(new):
        return list(map(as_far_as, new, old))
    return new


def assert_whole(history, expected):
    assert as_far_as(list(map(run_record, history.details(history.runs()))), expected) == expected


@pytest.mark.parametrize("version", [1, 2, 3])
@linux_paths
def test_it_is_read_whole_and_left_as_it_is(history, install, version):
    before = install(version)
    assert_whole(history, printed(version))
    history.check_writable()
    assert history.path.read_bytes() == before


@pytest.mark.parametrize("version", [1, 2, 3])
@linux_paths
def test_the_first_write_migrates_it_whole_though_its_transcripts_are_gone(
    history, install, version
):
    install(version)
    history.record(WORK, [])
    assert version_of(history.path) == FORMAT_VERSION
    assert_whole(history, printed(version))
    assert list(history.path.parent.iterdir()) == [history.path]


@linux_paths
def test_the_sessions_of_format_3_keep_their_verdicts_with_no_transcript(history, install):
    install(3)
    history.record(WORK, [])
    expected = json.loads((FIXTURES / "format-3.json").read_text("utf-8"))["sessions"]
    assert {each["check"] for each in expected} == {"passed", "failed", "none", None}
    assert as_far_as(list(map(session_record, history.sessions())), expected) == expected


@linux_paths
def test_format_3_is_corrected_only_where_its_transcripts_are_left(history, install, home):
    install(3)
    shutil.unpack_archive(FIXTURES / "format-3-home.zip", home)
    with closing(sqlite3.connect(history.path)) as db, db:
        for table, column in (("lists", "key"), ("lists", "origin"), ("origins", "origin")):
            moved = f"replace({column}, '{RECORDED_HOME}-3', ?)"
            db.execute(f"UPDATE {table} SET {column} = {moved}", (home.as_posix(),))
        # As if the release had taken each failure for a pass, and missed a task's last change.
        db.execute("""UPDATE work SET content = replace(content, '"failed"', '"passed"')""")
        db.execute(
            "DELETE FROM facts WHERE id = (SELECT max(id) FROM facts WHERE list = ?)",
            (db.execute("SELECT list FROM runs WHERE id = 6").fetchone()),
        )
    assert catch_up(history, Settings())

    def summary(runs):
        return {
            r["id"]: [(t["subject"], t["status"], t["added"]) for t in r["tasks"]] for r in runs
        }

    assert summary(map(run_record, history.details(history.runs()))) == summary(printed(3))
    assert [history.tasks(run)[-1].evidence.check for run in (6, 7)] == ["failed", "passed"]
    assert b"Cleared" in (home / f".claude/projects/-project/{session_id(1)}.jsonl").read_bytes()
    assert b"Cleared" not in history.path.read_bytes()


@pytest.mark.parametrize("is_reset", [False, True])
@linux_paths
def test_a_run_whose_list_an_older_release_guessed_goes_on_in_its_real_list(
    history, with_transcripts, config, clock, is_reset
):
    [path] = config.glob("projects/*/c2d2f902*.jsonl")
    [run] = [each for each in printed(2) if each["list"] == path.stem]
    first, second = run["tasks"]
    talk = Conversation(config, Path("/project"), clock.wall() - 60, path.stem, path=path)
    talk.update(2, "in_progress")
    folder = config / "tasks" / "named"
    began = moment(first["events"][0]["at"])
    os.utime(append(folder / ".lock", b""), (began, began))
    if is_reset:
        files = [append(folder / ".highwatermark", b"2")]
        talk.update(2, "completed")
    else:
        files = [put(folder, 1, "completed", subject=first["subject"])]
        files.append(put(folder, 2, "in_progress", subject=second["subject"]))
    for each in (*files, folder):
        os.utime(each, (talk.at + 5 * is_reset,) * 2)
    if not is_reset:
        record_whole_list(history, folder)
    assert catch_up(history, Settings())
    subjects = [each.task.subject for r in history.runs() for each in history.tasks(r.id)]
    assert [subjects.count(each["subject"]) for each in run["tasks"]] == [1, 1]
    assert history.run(run["id"]).origin.name == "named"


@linux_paths
def test_nothing_doubles_and_what_was_cleared_stays_cleared(history, with_transcripts, home):
    assert b"Cleared" in b"".join(path.read_bytes() for path in home.glob(".claude/*/*/*.jsonl"))
    assert catch_up(history, Settings())
    assert_whole(history, printed(2, home))
    sessions = list(history.sessions())
    assert sorted(run for each in sessions for run in each.runs) == list(range(4, 11))
    assert {source.home for run in range(4, 11) for source in history.evidence_of(run).sources} == {
        home / each for each in (".claude", ".codex", ".gemini", ".local/share/opencode")
    }


@linux_paths
def test_a_migrated_run_goes_on_from_its_transcript(history, with_transcripts, config, clock):
    [path] = config.glob("projects/*/2023c499*.jsonl")
    talk = Conversation(config, Path("/project"), clock.wall() - 9, path.stem, path=path)
    talk.todos(("Read the code", "completed"), ("Fix the bug", "completed"))
    assert catch_up(history, Settings())
    assert (len(history.runs()), history.run(7).done, history.run(7).total) == (9, 2, 2)


def test_runs_of_format_1_join_what_their_transcripts_tell(history, install, config, shop):
    install(1)
    [plan] = [run for run in printed(1) if run["id"] == 3]
    first, second = plan["tasks"]
    talk = Conversation(config, shop, 0, plan["list"])
    statuses = [("pending", "pending"), ("in_progress", "pending"), ("completed", "in_progress")]
    for event, pair in zip(first["events"], statuses, strict=True):
        talk.at = moment(event["at"]) - 0.02
        talk.todos(*zip((first["subject"], second["subject"]), pair, strict=True)).edit("a.py")
    talk.at = moment(second["events"][-1]["at"]) - 0.02
    talk.todos((first["subject"], "completed"), (second["subject"], "completed"))
    # This transcript does not name its list, in which a panel saw the same write.
    [announce] = next(run for run in printed(1) if run["id"] == 2)["tasks"]
    other = Conversation(config, shop, moment(announce["events"][0]["at"]), session_id(2))
    other.create(6, announce["subject"]).wait(3).work(6, 2)
    assert catch_up(history, Settings())
    assert {run.id: run.done for run in history.runs()} == {1: 4, 2: 1, 3: 2, 4: 0}
    tasks = history.tasks(3)
    assert [(len(each.events), each.evidence.files) for each in tasks] == [
        (3, (str(shop / "a.py"),))
    ] * 2


@pytest.mark.parametrize("runs_left", [0, 3])
def test_what_format_1_had_cleared_is_not_imported(history, install, config, shop, runs_left):
    install(1)
    cleared_at = moment(printed(1)[-2]["firstSeen"]) - 1
    with closing(sqlite3.connect(history.path)) as db, db:
        db.execute("PRAGMA foreign_keys = ON")
        db.execute("DELETE FROM runs WHERE id <= ?", (4 - runs_left,))
    os.utime(history.path, (cleared_at, cleared_at))
    Conversation(config, shop, cleared_at - 60).create(1, "Cleared").work(1, 5)
    Conversation(config, shop, cleared_at + 60, session_id(2)).create(1, "Later").work(1, 5)
    assert catch_up(history, Settings())
    subjects = {each.task.subject for run in history.runs() for each in history.tasks(run.id)}
    assert (len(history.runs()), subjects & {"Cleared", "Later"}) == (runs_left + 1, {"Later"})


def test_quick_changes_that_a_panel_and_a_transcript_both_told_stand_once(history, install):
    install(2)
    with closing(sqlite3.connect(history.path)) as db, db:
        # The panel saw all of this task's changes before the transcript recorded the first.
        where = "WHERE run = 7 AND task = '1'"
        (began,) = db.execute(f"SELECT min(at) FROM events {where}").fetchone()
        db.execute(f"DELETE FROM events {where}")
        changes = [(None, 0.0, "in_progress"), (None, 0.01, "completed")]
        changes += [(1, 0.02, "in_progress"), (1, 0.03, "completed")]
        db.executemany(
            "INSERT INTO events (run, task, owner, witnessed, transcript, at, status)"
            " VALUES (7, '1', 'null', 1, ?, ?, ?)",
            [(transcript, began + after, status) for transcript, after, status in changes],
        )
    assert [event.status for event in history.tasks(7)[0].events] == ["in_progress", "completed"]


@linux_paths
def test_open_runs_go_on_under_their_ids_and_a_new_one_takes_the_next(history, install, clock):
    install(1)
    ledger, plan, now = history.run(2).origin, history.run(3).origin, clock.wall() - 1
    assert plan.key == f"claude:{plan.name}"
    history.record(Origin(ledger.name, ledger.path), [look(now, written(now, 7))])
    history.record(plan._replace(path=Path("moved")), [look(now, written(now, 3))])
    history.record(WORK, [look(now, written(now, 1))])
    assert {run.id: run.total for run in history.runs()} == {1: 4, 2: 2, 3: 3, 4: 2, 5: 1}


@linux_paths
def test_changes_that_an_interrupted_import_had_read_are_kept(history, install):
    install(2)
    with closing(sqlite3.connect(history.path)) as db, db:
        db.execute("UPDATE lists SET unsettled_since = 0")
        for table, column in (("events", "run"), ("tasks", "run"), ("runs", "id")):
            db.execute(f"DELETE FROM {table} WHERE {column} = 10")
    history.record(WORK, [])
    assert_whole(history, [run | {"id": 11} if run["id"] == 10 else run for run in printed(2)])


def test_the_work_of_a_migration_grows_in_step_with_the_history():
    def steps_with(copies):
        with closing(database.Connection(":memory:", isolation_level=None)) as db:
            db.deserialize((FIXTURES / "format-2.sqlite3").read_bytes())
            for table in ("changes", "events"):
                rows = db.execute(f"SELECT * FROM {table}").fetchall()
                if table == "changes":
                    rows = [(f"{n} {row[0]}", *row[1:]) for n in range(copies) for row in rows]
                else:
                    rows *= copies
                db.executemany(f"INSERT INTO {table} VALUES (?{', ?' * len(rows[0][1:])})", rows)
            steps = []
            db.set_progress_handler(lambda: steps.append(1), 100)
            schema.migrate(db, 2, 0.0)
            return len(steps)

    assert steps_with(20) < 2.2 * steps_with(10)


@linux_paths
def test_the_copy_stays_if_the_check_fails_until_history_is_cleared(history, install, monkeypatch):
    install(2)
    monkeypatch.setattr(schema, "_migrate_runs", lambda db: None)
    history.record(WORK, [])
    monkeypatch.undo()
    assert_whole(History(database.backup_path(history.path), history.clock), printed(2))
    shutil.copy(database.backup_path(history.path), database.backup_path(history.path, 3))
    history.clear()
    assert list(history.path.parent.iterdir()) == [history.path]


@linux_paths
def test_a_disk_that_fills_at_any_step_leaves_the_old_format(history, install, folder):
    before = install(2)
    code = """
        import resource
        from taskpanel.history.model import HistoryError
        from tests.support.observations import WORK
        limits, result, history = resource.getrlimit(resource.RLIMIT_FSIZE), [], History()
        before = history.path.read_bytes()
        for size in range(0, 2**20, 2**15):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
            try:
                history.record(WORK, [])
                break
            except HistoryError:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
                result.append([size, len(history.runs()), history.path.read_bytes() == before])
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    """
    [failures] = run_together(code, folder, 1)
    assert failures[-1][0] > len(before)
    assert {tuple(each[1:]) for each in failures} == {(9, True)}
    assert version_of(history.path) == FORMAT_VERSION
    assert_whole(history, printed(2))


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
@pytest.mark.parametrize("stride", [29, pytest.param(1, marks=pytest.mark.soak)])
@pytest.mark.parametrize("version", [2, 3])
def test_a_kill_at_any_step_loses_nothing(tmp_path, clock, stride, version):
    place = tmp_path / "kills" / "place"
    place.mkdir(parents=True)
    shutil.copy(FIXTURES / f"format-{version}.sqlite3", place / "history.sqlite3")
    code = f"""
        import taskpanel.history.schema
        from tests.support import killing
        from tests.support.observations import WORK
        killing.WRITES["migrate"] = lambda _, history: history.record(WORK, [])
        result = killing.kill_at_every_step("migrate", folder, {stride})
    """
    [copies] = run_together(code, place)
    clock.epoch = moment(printed(version)[0]["lastSeen"]) + 100
    assert len(copies) > 5
    for history in (History(Path(copy) / "history.sqlite3", clock) for copy in copies):
        assert_whole(history, printed(version))
        history.record(WORK, [])
        assert_whole(history, printed(version))
        assert not database.backup_path(history.path).exists()
