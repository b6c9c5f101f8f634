import os
from pathlib import Path

from taskpanel.agents.running.pairing import Candidate, Pairing
from taskpanel.agents.transcripts import vendor
from taskpanel.agents.transcripts.vendor import AgentProcess, RecentFiles
from taskpanel.system.processes import Process
from tests.support.waiting import FakeClock


def runner(pid, started, *words, is_interactive=True):
    return AgentProcess(
        Process(pid, 1, "", started, ("agent", *words), Path(), True), is_interactive
    )


def paired(runners, *spans, pairing=None):
    pairs = (pairing or Pairing()).pair(runners, spans)
    return {pair.agent.process.pid: pair.session.id + "?" * pair.is_guess for pair in pairs}


def test_a_session_that_ended_before_the_process_began_is_not_its_own():
    assert paired([runner(1, 100)], Candidate("old", 10, 50)) == {}


def test_a_process_moves_on_to_a_new_session_and_back():
    assert paired([runner(1, 100)], Candidate("a", 101, 110), Candidate("b", 120, 130)) == {1: "b"}
    assert paired([runner(1, 100)], Candidate("a", 101, 140), Candidate("b", 120, 130)) == {1: "a"}


def test_two_processes_keep_their_own_whichever_wrote_last():
    both = [runner(1, 100), runner(2, 200)]
    assert paired(both, Candidate("a", 101, 300), Candidate("b", 201, 210)) == {1: "a", 2: "b"}
    assert paired(both, Candidate("a", 101, 150), Candidate("b", 201, 210)) == {1: "a", 2: "b"}


def test_a_choice_by_order_alone_is_a_guess_unless_the_command_names_it():
    assert paired([runner(1, 100), runner(2, 200)], Candidate("a", 250, 260)) == {2: "a?"}
    assert paired([runner(1, 100, "--session=a"), runner(2, 200)], Candidate("a", 5, 6)) == {1: "a"}


def test_a_finished_unattended_run_does_not_displace_the_users_session():
    spans = Candidate("typed", 101, 110, True), Candidate("script", 120, 130, False)
    assert paired([runner(1, 100)], *spans) == {1: "typed"}


def test_the_session_of_an_ended_process_goes_to_another_only_when_written_again():
    pairing, own, left = Pairing(), Candidate("a", 101, 110), Candidate("b", 201, 210)
    paired([runner(1, 100), runner(2, 200)], own, left, pairing=pairing)
    assert paired([runner(1, 100)], own, left, pairing=pairing) == {1: "a"}
    assert paired([runner(1, 100)], own, left._replace(updated=300), pairing=pairing) == {1: "b"}


def test_a_left_session_that_is_written_again_goes_to_the_process_that_has_none():
    pairing, own, left = Pairing(), Candidate("a", 101, 110), Candidate("b", 201, 210)
    paired([runner(1, 100), runner(2, 200)], own, left, pairing=pairing)
    later = [runner(1, 100), runner(3, 250)]
    assert paired(later, own, left, pairing=pairing) == {1: "a"}
    assert paired(later, own, left._replace(updated=300), pairing=pairing) == {1: "a", 3: "b"}


def test_old_files_are_looked_at_only_on_an_event_or_once_a_minute(tmp_path, monkeypatch):
    folder, clock, looks = tmp_path / "chats", FakeClock(), []
    folder.mkdir()
    for name in "abc":
        (folder / name).touch()
        os.utime(folder / name, (10, 10))
    recent = RecentFiles(folder, clock)
    assert recent.since(100, None) == []
    real = vendor.modified_at
    monkeypatch.setattr(vendor, "modified_at", lambda p: looks.append(p) or real(p))
    for name in "abd":
        (folder / name).touch()
    assert recent.since(100, None) == ["d"]
    assert sorted(recent.since(100, [str(folder / "a")])) == ["a", "d"]
    assert len(looks) == 2
    clock.advance(60)
    assert sorted(recent.since(100, None)) == ["a", "b", "d"]


def test_a_process_keeps_its_session_when_the_times_later_favour_another():
    pairing, both = Pairing(), [runner(1, 100), runner(2, 200)]
    assert paired(both[:1], Candidate("a", 50, 150), pairing=pairing) == {1: "a"}
    assert paired(both, Candidate("a", 50, 260), pairing=pairing) == {1: "a?"}
    assert paired(both, Candidate("a", 50, 260)) == {2: "a?"}
