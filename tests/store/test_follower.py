"""The follower on real files. Its poll is off, so only events can move it."""

import shutil
import threading
from contextlib import ExitStack

import pytest

from taskpanel.agents.lists.choice import FoundBy
from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.lists.requests import request_for
from taskpanel.settings.model import Settings
from taskpanel.store import follower
from taskpanel.store.feed import Timing
from taskpanel.store.store import Store
from taskpanel.store.view import Phase
from taskpanel.tasks.source import ListRef
from tests.support.agent_files import (
    append,
    processes,
    put_session,
    put_team,
    session_id,
    todo,
    todo_line,
    transcript_path,
)
from tests.support.ledgers import on_disk, put
from tests.support.platforms import not_under_wine
from tests.support.waiting import wait_until

A, B, C = map(session_id, "abc")


@pytest.fixture
def project(tmp_path):
    return tmp_path / "app"


@pytest.fixture
def follow(config, project):
    with ExitStack() as stack:

        def start(name=None, watch_after=0.0, history=None, reset=False, delay=600.0, **options):
            settings = Settings(str(config), no_reset=not reset, reset_delay=delay)
            request = request_for(settings, name, cwd=project)
            store = Store(timing=Timing(poll=3600, gather=0.01, watch_after=watch_after))
            panel = follower.Follower(store, request, settings, history, **options)
            panel.views = []
            panel.listener = panel.views.append
            panel.start()
            stack.callback(panel.stop)
            wait_until(lambda: panel.view.snapshot.loaded)
            return panel

        yield start


def wait_for(panel, name, total):
    def arrived():
        view = panel.view
        is_there = view.choice.ref and (view.choice.ref.name, view.snapshot.total)
        return is_there == (name, total) and view

    return wait_until(arrived)


def test_it_finds_an_agent_that_starts_later_and_creates_nothing(follow, config, project):
    panel = follow()
    assert (panel.view.choice.ref, config.exists()) == (None, False)
    put_session(config, A, project)
    assert wait_for(panel, A, 0).choice.live
    put(config / "tasks" / A, 1)
    wait_for(panel, A, 1)
    assert {path.name for path in config.iterdir()} == {"sessions", "tasks"}


def test_watches_that_begin_after_the_first_look_miss_no_agent(follow, config, project):
    panel = follow(watch_after=0.01)
    for session in (A, B):
        put_session(config, session, project)
        wait_for(panel, session, 0)


def test_clear_moves_the_panel_and_the_old_list_is_one_key_away(follow, config, project):
    put_session(config, A, project)
    put(config / "tasks" / A, 1)
    panel = follow()
    for session in (B, C):
        put_session(config, session, project)
        assert wait_for(panel, session, 0).previous.name == A
    panel.go_back()
    assert wait_for(panel, A, 1).choice.found_by is FoundBy.BROWSED
    panel.go_back()
    assert wait_for(panel, C, 0).choice.found_by is FoundBy.AGENT


def test_a_switch_never_shows_a_blank_or_one_lists_tasks_under_anothers_name(follow, config):
    places = [ListRef(name, config / "tasks" / name) for name in "xyz"]
    for ref in places:
        put(ref.path, 1, subject=ref.name)
    panel = follow("x")
    for ref in places[1:] + places:
        panel.browse(ref)
        wait_for(panel, ref.name, 1)
    for view in panel.views:
        assert [task.subject for task in view.snapshot.tasks] == [view.choice.ref.name]


def test_it_tells_when_the_agent_of_a_running_task_is_gone(follow, config, project):
    session_file = put_session(config, A, project)
    put(config / "tasks" / A, 1, "in_progress")
    panel = follow()
    session_file.unlink()
    wait_until(lambda: panel.view.choice.gone_since)
    assert not wait_for(panel, A, 1).choice.live


@not_under_wine("a watched folder lingers after its deletion")
def test_the_roster_is_live_and_owners_outlast_it(follow, config, folder):
    put(folder, 1, owner="reviewer")
    put_team(config, "work", A)
    panel = follow("work")
    put_team(config, "work", A, [{"name": "lead"}])
    wait_until(lambda: panel.view.choice.members)
    shutil.rmtree(config / "teams")
    wait_until(lambda: not panel.view.choice.members)
    assert panel.view.snapshot.tasks[0].owner == "reviewer"


@not_under_wine("a watched folder lingers after its deletion")
def test_a_team_deleted_with_unfinished_tasks_is_reported_as_a_loss(
    follow, config, project, folder
):
    put_session(config, A, project)
    put_team(config, "work", A)
    put(folder, 1)
    panel = follow()
    shutil.rmtree(config / "teams")
    shutil.rmtree(folder)
    assert wait_until(lambda: panel.view.snapshot.departure).ids == {"1"}


def test_it_follows_todowrite_from_the_first_list_on(follow, config, project):
    put_session(config, A, project)
    panel = follow()
    path = append(transcript_path(config, project, A), todo_line(todo("Read")))
    assert not wait_for(panel, A, 1).snapshot.writable
    append(path, todo_line(todo("Read", "completed"), todo("Fix")))
    assert wait_for(panel, A, 2).snapshot.done == 1


@pytest.mark.parametrize("way", ["prefix", "recent", "guess", "agent", "browsed"])
def test_looking_never_deletes(follow, config, project, folder, history, way):
    if way in ("guess", "agent"):
        put_session(config, A, project)
    if way == "agent":
        put_team(config, "work", A)
    put(folder, 1, "completed")
    panel = follow({"prefix": "wo", "browsed": "other"}.get(way), history=history, reset=True)
    if way == "browsed":
        panel.browse(ListRef("work", folder))
    view = wait_for(panel, "work", 1)
    assert (view.choice.found_by, view.snapshot.reset.phase) == (FoundBy[way.upper()], Phase.IDLE)
    put(folder, 2)
    wait_for(panel, "work", 2)
    put(folder, 2, "completed")
    wait_until(lambda: panel.view.snapshot.reset.phase is Phase.COUNTING)


@pytest.mark.parametrize(
    ("records", "reset", "phase"),
    [(True, True, Phase.COUNTING), (True, False, Phase.IDLE), (False, True, Phase.IDLE)],
)
def test_a_named_list_counts_down_only_with_both_history_and_reset(
    follow, folder, history, records, reset, phase
):
    put(folder, 1, "completed")
    panel = follow("work", history=history if records else None, reset=reset)
    assert panel.view.snapshot.reset.phase is phase


def test_a_list_is_reset_after_the_delay_that_the_settings_give(follow, folder, history):
    put(folder, 1, "completed")
    panel = follow("work", history=history, reset=True, delay=0.05)
    assert wait_for(panel, "work", 0).snapshot.departure.kind == "finished"
    assert (on_disk(folder), history.runs()[0].done) == ({}, 1)


def wait_for_phase(panel, phase):
    wait_until(lambda: panel.view.snapshot.reset.phase is phase)


def test_a_kept_list_is_still_kept_after_a_look_at_another(follow, config, folder, history):
    put(folder, 1, "completed")
    put(config / "tasks" / "other", 1)
    panel = follow("work", history=history, reset=True)
    panel.toggle_keep()
    wait_for_phase(panel, Phase.KEPT)
    panel.browse(ListRef("other", config / "tasks" / "other"))
    wait_for(panel, "other", 1)
    panel.go_back()
    assert wait_for(panel, "work", 1).snapshot.reset.phase is Phase.KEPT
    panel.toggle_keep()
    wait_for_phase(panel, Phase.COUNTING)


def test_a_hold_stops_the_countdown_until_it_is_lifted(follow, folder, history):
    put(folder, 1, "completed")
    panel = follow("work", history=history, reset=True)
    panel.hold_reset("a form is open")
    wait_for_phase(panel, Phase.HELD)
    assert panel.view.snapshot.reset.reason == "a form is open"
    panel.hold_reset(None)
    wait_for_phase(panel, Phase.COUNTING)


def test_tasks_that_clear_leaves_behind_are_counted_until_they_are_carried(follow, config, project):
    put_session(config, A, project)
    for number, status in enumerate(("completed", "in_progress", "pending"), 1):
        put(config / "tasks" / A, number, status)
    panel = follow()
    put_session(config, B, project)
    left = wait_for(panel, B, 0).left_behind
    assert (left.ref.name, left.unfinished) == (A, 2)
    for number in (2, 3):
        put(config / "tasks" / B, number - 1, subject=f"Task {number}")
    assert wait_for(panel, B, 2).left_behind is None


def test_a_browsed_agent_is_followed_through_clear(follow, config, tmp_path):
    put_session(config, A, tmp_path / "elsewhere")
    panel = follow("work")
    panel.browse_agent(panel.view.agents[0].agent)
    wait_for(panel, A, 0)
    put_session(config, B, tmp_path / "elsewhere")
    assert wait_for(panel, B, 0).choice.live


def test_other_agents_lists_are_read_only_when_asked_for_and_never_reset(
    follow, config, tmp_path, history
):
    put_session(config, A, tmp_path / "elsewhere")
    put(config / "tasks" / A, 1)
    panel = follow("work", history=history, reset=True)
    assert panel.view.agents[0].total is None
    panel.open_all_lists(True)
    wait_until(lambda: panel.view.agents[0].total == 1)
    put(config / "tasks" / A, 1, "completed")
    wait_until(lambda: panel.view.agents[0].done == 1)
    assert {each.reset.phase for each in panel.view.lists.values()} == {Phase.IDLE}


def test_a_kill_is_noticed_though_no_file_changes(follow, config, project):
    with processes() as spawn:
        process = spawn()
        put_session(config, A, project, process.pid, status="busy")
        put(config / "tasks" / A, 1, "in_progress")
        panel = follow()
        assert panel.view.choice.state == "working"
        process.kill()
        wait_until(lambda: panel.view.choice.state == "gone")


def test_stopping_ends_every_thread(follow, folder, history):
    before = set(threading.enumerate())
    put(folder, 1)
    panel = follow("work", history=history)
    wait_until(history.runs)
    panel.stop()
    assert set(threading.enumerate()) <= before


def test_a_crash_reaches_the_view(follow, config, monkeypatch):
    panel = follow()
    monkeypatch.setattr(Machine, "candidates", lambda *_: 1 / 0)
    panel.browse(ListRef("other", config))
    assert isinstance(wait_until(lambda: panel.view.snapshot.crash), ZeroDivisionError)
