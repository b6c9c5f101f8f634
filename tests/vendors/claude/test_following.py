"""Which list a bare `taskpanel` shows."""

import os
import shutil

import pytest

from taskpanel.agents.lists.choice import FoundBy
from taskpanel.agents.transcripts.reading import GLANCE_BYTES
from tests.support.agent_files import (
    age,
    append,
    line,
    pad,
    prompt_line,
    put_session,
    put_team,
    reply_line,
    session_id,
    start_ticks,
    todo,
    todo_line,
    transcript_path,
)
from tests.support.finder import Finder
from tests.support.ledgers import put
from tests.support.macos import start_processes_long_ago
from tests.support.waiting import FakeClock

A, B, C = map(session_id, "abc")


@pytest.fixture(autouse=True)
def _old_processes(monkeypatch):
    start_processes_long_ago(monkeypatch)


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def finder(config, project, clock):
    return Finder(config, project, clock=clock)


@pytest.fixture
def write_list(config):
    def write(name, seconds_ago=0):
        age(seconds_ago, put(config / "tasks" / name, 1).parent)

    return write


def found(finder):
    choice = finder.choose()
    return choice.ref and choice.ref.name, choice.found_by, choice.live


def test_it_waits_for_an_agent_and_then_for_its_first_task(finder, config, project):
    assert found(finder) == (None, FoundBy.RECENT, False)
    assert not config.exists()
    put_session(config, A, project)
    assert found(finder) == (A, FoundBy.AGENT, True)
    assert finder.choose().ref.path == config / "tasks" / A


def test_a_named_team_gives_its_list_and_its_members(finder, config, project):
    put_session(config, A, project, old=True)
    put_team(config, "auth-team", A, [{"name": "lead", "color": "red"}], name="Auth Team")
    assert found(finder) == ("auth-team", FoundBy.AGENT, True)
    assert [(each.name, each.color) for each in finder.choose().members] == [("lead", "red")]


def test_a_team_is_found_from_a_members_own_folder(config, project, tmp_path):
    put_session(config, A, project)
    put_team(config, "auth", A, [{"name": "tester", "cwd": str(tmp_path / "worktree")}])
    assert found(Finder(config, tmp_path / "worktree"))[0] == "auth"


def test_a_session_team_keeps_its_list_across_clear(finder, config, project):
    lead = {"pid": os.getpid(), "procStart": start_ticks(os.getpid())}
    put_team(config, "session-aaaaaaaa", A, leadProcess=lead)
    for session in (A, B):
        put_session(config, session, project)
        assert found(finder) == ("session-aaaaaaaa", FoundBy.AGENT, True)


def test_a_team_left_by_an_earlier_process_with_the_same_pid_is_not_taken(finder, config, project):
    put_team(config, "session-aaaaaaaa", A, leadProcess={"pid": os.getpid(), "procStart": "0"})
    put_session(config, B, project)
    assert found(finder)[0] == B


def test_the_agent_in_the_nearest_parent_wins(config, project, spawn, write_list):
    put_session(config, A, project.parent)
    put_session(config, B, project, spawn().pid)
    put_session(config, C, project / "src" / "deeper", spawn().pid)
    write_list(A)
    assert found(Finder(config, project / "src"))[0] == B
    assert found(Finder(config, project.with_name(f"{project.name}-2")))[0] == A


def test_a_project_reached_by_a_link_is_the_same_project(config, project, home):
    put_session(config, A, project)
    (home / "link").symlink_to(project)
    assert found(Finder(config, home / "link"))[0] == A


def test_it_moves_with_clear(finder, config, project, write_list):
    put_session(config, A, project)
    write_list(A)
    assert found(finder)[0] == A
    put_session(config, B, project)
    assert found(finder) == (B, FoundBy.AGENT, True)


def test_an_older_agents_clear_is_guessed_from_its_newest_transcript(finder, config, project):
    put_session(config, A, project, old=True)
    age(30, append(transcript_path(config, project, A), line()))
    assert found(finder) == (A, FoundBy.AGENT, True)
    age(20, append(transcript_path(config, project, B), line()))
    assert found(finder) == (B, FoundBy.GUESS, True)
    append(transcript_path(config, project, "agent-1234"), line())
    assert found(finder) == (B, FoundBy.GUESS, True)


def test_a_transcript_from_before_the_agent_started_is_not_its_own(finder, config, project):
    put_session(config, A, project, old=True)
    age(3600, append(transcript_path(config, project, B), line()))
    assert found(finder)[0] == A


def test_it_stays_with_an_ended_agents_list_and_moves_on_a_resume(
    finder, config, project, spawn, write_list, clock
):
    session_file = put_session(config, A, project, spawn().pid)
    write_list(A, 10)
    write_list(C)
    assert finder.choose().gone_since is None
    session_file.unlink()
    ended = clock.wall()
    for _ in range(2):
        choice = finder.choose()
        assert (choice.ref.name, choice.live, choice.gone_since) == (A, False, ended)
        clock.advance(5)
    put_session(config, B, project)
    assert (found(finder), finder.choose().gone_since) == ((B, FoundBy.AGENT, True), None)


def test_of_several_it_takes_the_most_active_and_does_not_flit(
    finder, config, project, spawn, write_list, clock
):
    age(50, put_session(config, A, project), put_session(config, B, project, spawn().pid))
    write_list(A, 20)
    write_list(B, 10)
    choice = finder.choose()
    assert (choice.ref.name, choice.agents_here) == (B, 2)
    write_list(A)
    assert found(finder)[0] == B
    clock.advance(25)
    assert found(finder)[0] == A


@pytest.mark.parametrize("bare_folder", [False, True])
def test_an_agent_with_a_list_comes_before_one_without(
    finder, config, project, spawn, write_list, bare_folder
):
    age(50, put_session(config, A, project))
    write_list(A, 40)
    put_session(config, B, project, spawn().pid)
    if bare_folder:
        append(config / "tasks" / B / ".lock", b"")
    assert found(finder)[0] == A


def test_with_no_agent_here_it_shows_the_most_recent_list_as_not_live(finder, config, write_list):
    write_list("older", 20)
    write_list("newer", 10)
    (config / "tasks" / "empty").mkdir()
    assert found(finder) == ("newer", FoundBy.RECENT, False)
    (config / "tasks" / "newer" / "1.json").unlink()
    assert found(finder)[0] == "newer"


@pytest.mark.parametrize("in_a_session_team", [False, True])
def test_an_agent_with_no_list_of_its_own_is_offered_the_one_written_now(
    finder, config, project, write_list, in_a_session_team
):
    put_session(config, A, project)
    own = A
    if in_a_session_team:
        own = put_team(config, "session-aaaaaaaa", A).parent.name
        append(config / "tasks" / own / ".lock", b"")
    write_list("from-before-it-started", 3600)
    write_list(B)
    assert found(finder) == (own, FoundBy.AGENT, True)
    write_list("given-by-variable")
    assert found(finder) == ("given-by-variable", FoundBy.GUESS, True)
    write_list(own)
    assert found(finder) == (own, FoundBy.AGENT, True)


def test_no_guess_replaces_an_agents_list_after_its_reset(finder, config, project, write_list):
    put_session(config, A, project)
    append(config / "tasks" / A / ".highwatermark", b"5")
    write_list("another")
    assert found(finder)[0] == A


def test_another_agents_team_is_never_the_guess(finder, config, project, spawn, write_list):
    put_session(config, A, project)
    put_session(config, B, project.with_name("other"), spawn().pid)
    put_team(config, "theirs", B)
    write_list("theirs")
    assert found(finder)[0] == A


@pytest.mark.parametrize("team", ["auth", "session-aaaaaaaa"])
def test_an_ended_teams_list_stays_until_the_session_writes_its_own(
    finder, config, project, write_list, team
):
    put_session(config, A, project)
    put_team(config, team, A)
    write_list(team)
    assert found(finder)[0] == team
    for parent in ("teams", "tasks"):
        shutil.rmtree(config / parent / team)
        assert found(finder)[0] == team
    write_list(A)
    assert found(finder)[0] == A


def test_an_agent_that_uses_todowrite_is_followed_there(finder, config, project):
    put_session(config, A, project)
    path = append(transcript_path(config, project, A), line(type="user"))
    assert finder.choose().ref.kind == "ledger"
    assert path.parent in finder.machine.folders
    append(path, todo_line(todo("Read")))
    assert finder.choose().ref == (A, path, "claude")


def test_a_huge_transcript_with_no_todos_gets_one_glance_and_then_only_what_is_new(
    finder, config, project, bytes_read
):
    put_session(config, A, project)
    path = pad(append(transcript_path(config, project, A), line(cwd=str(project))), 200)
    finder.choose()
    assert 0 < bytes_read() < GLANCE_BYTES * 3
    for _ in range(10):
        append(path, line(text="x" * 100))
        finder.choose()
    # Each reading rereads 1 kB before and after, to tell that the file is still the same one.
    assert bytes_read() < 80_000
    append(path, todo_line(todo("Read")))
    assert finder.choose().ref.kind == "claude"


def test_an_idle_poll_opens_no_transcript_and_looks_at_no_old_session(
    finder, config, project, bytes_read, monkeypatch
):
    def costs_of_a_poll():
        for _ in range(2):
            finder.choose()
        bytes_read()
        looks.clear()
        assert finder.choose().ref.name == A
        return len(looks), bytes_read()

    age(60, put_session(config, A, project), put(config / "tasks" / A, 1))
    append(transcript_path(config, project, A), prompt_line(cwd=str(project)) + reply_line())
    looks = []
    for name in ("stat", "listdir", "scandir"):
        call = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *a, call=call, **k: looks.append(a) or call(*a, **k))
    alone = costs_of_a_poll()
    for number in range(100):
        session = f"{number:08x}{B[8:]}"
        append(transcript_path(config, project, session), prompt_line(cwd=str(project)))
        put(config / "tasks" / session, 1)
    assert costs_of_a_poll() == alone == (alone[0], 0)
