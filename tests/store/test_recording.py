import time

from taskpanel.tasks.source import ListRef
from tests.support.agent_files import append, todo, todo_line
from tests.support.engine_rig import Rig, reset_as_the_agent
from tests.support.ledgers import put
from tests.support.waiting import FakeClock


class RealWall(FakeClock):
    """History compares the wall clock with file times, which no test can speed up."""

    def wall(self):
        return time.time()


def play_a_run(folder, *panels):
    for status in ("pending", "in_progress", "completed"):
        name = put(folder, 1, status).name
        for panel in panels:
            panel.notify(name)
            panel.advance(0.06)
    for name in reset_as_the_agent(folder):
        for panel in panels:
            panel.watcher.changed(name, False)
    for panel in panels:
        panel.advance(1)


def assert_one_whole_run(history):
    (run,) = history.runs()
    (recorded,) = history.tasks(run.id)
    assert run.outcome == "completed"
    assert [event.status for event in recorded.events] == ["pending", "in_progress", "completed"]


def test_history_survives_the_agents_own_reset(folder, recording, history):
    play_a_run(folder, Rig(folder, recording, RealWall()))
    assert_one_whole_run(history)


def test_two_panels_record_a_run_once_though_one_came_by_a_link(folder, recording, history, home):
    (home / "link").symlink_to(folder)
    play_a_run(folder, *(Rig(path, recording, RealWall()) for path in (folder, home / "link")))
    assert_one_whole_run(history)


def test_what_was_seen_while_history_failed_is_recorded_later(folder, recording, history):
    append(history.path, b"not a database" * 100)
    rig = Rig(folder, recording, RealWall())
    play_a_run(folder, rig)
    assert rig.snapshot.history_error
    history.path.unlink()
    rig.advance(5)
    assert_one_whole_run(history)


def test_closing_records_what_was_still_waiting(folder, recording, history):
    rig = Rig(folder, recording)
    rig.put(1)
    assert history.runs() == []
    rig.engine.close()
    rig.run_job()
    assert [run.total for run in history.runs()] == [1]


def test_a_new_todo_list_in_the_same_session_is_a_new_run(tmp_path, recording, history):
    path = append(tmp_path / "s.jsonl", todo_line(todo("Read", "completed"), todo("Fix")))
    rig = Rig(ListRef("s", path, "claude"), recording, RealWall())
    rig.advance(1)
    rig.notify(append(path, todo_line(todo("Ship"))).name)
    rig.advance(1)
    subjects = [[each.task.subject for each in history.tasks(run.id)] for run in history.runs()]
    assert subjects == [["Ship"], ["Read", "Fix"]]
