import json

import pytest

from taskpanel.agents.events import FileEdited, PlanSet, Tokens, TokensUsed
from tests.support.archives import assert_readers_agree
from tests.support.codex import NEW, OLD, PROJECT, marks

REPLY = Tokens(input=60, output=10, cache_read=40)


def passages(codex, log, cursor=None):
    (transcript,) = (each for each in codex.transcripts() if each.path == log.path)
    return list(codex.events(transcript, cursor))


def entries(codex, log, kind=object):
    told = (entry for passage in passages(codex, log) for entry in passage.events)
    return [entry for entry in told if isinstance(entry, kind)]


RUNS = [
    (NEW, "plain-calls", ["A> B.", "A+ B>"], ["a.txt", "sub/c.txt"], 7),
    (OLD, "plain-calls", ["A> B.", "A+ B>"], ["a.txt", "sub/c.txt"], 7),
    (NEW, "scripts", ["A> B.", "A+ B>", "A+ B.", "A+ B+ C>", "A+ B+ C+"], ["a.txt", "b.txt"], 14),
    (NEW, "subagent", ["Sub step>"], ["s.txt"], 3),
    (OLD, "fork", [], [], 1),
]


@pytest.mark.parametrize(("version", "name", "plans", "files", "replies"), RUNS)
def test_what_a_recording_tells(codex, rollout, version, name, plans, files, replies):
    log = rollout(version, name).play()
    assert [marks(each.steps) for each in entries(codex, log, PlanSet)] == plans
    assert [each.path for each in entries(codex, log, FileEdited)] == [
        str(PROJECT / file) for file in files
    ]
    assert [each.tokens for each in entries(codex, log, TokensUsed)] == [REPLY] * replies
    told = entries(codex, log)
    assert len({each.id for each in told}) == len(told)
    assert [each.at for each in told] == sorted(each.at for each in told)


@pytest.mark.parametrize(("version", "name"), [run[:2] for run in RUNS])
def test_reading_a_line_at_a_time_tells_each_thing_once(codex, rollout, version, name):
    log, cursor, told = rollout(version, name), None, []
    for line in log.steps():
        (passage,) = passages(codex, log, cursor)
        assert passage.consumed == len(line)
        cursor = json.loads(text := json.dumps(passage.cursor))
        assert text.count('"') == 2 * len(cursor), "a cursor holds no text"
        told += passage.events
    assert sorted(told) == sorted(entries(codex, log))
    assert passages(codex, log, cursor) == []


def test_a_subagent_speaks_for_its_lead_but_has_its_own_plan(codex, rollout):
    lead, helper = rollout(NEW, "lead").play(), rollout(NEW, "subagent").play()
    speaker = passages(codex, helper)[0].info
    assert (speaker.session, speaker.list.name, speaker.is_subagent) == (lead.id, helper.id, True)
    assert speaker.project == PROJECT
    assert not passages(codex, lead)[0].info.is_subagent


def test_a_fork_repeats_its_parents_run_with_the_true_times(codex, rollout):
    parent, fork = rollout(NEW, "parent").play(), rollout(NEW, "fork").play()
    *repeated, own = entries(codex, fork, PlanSet)
    assert repeated == entries(codex, parent, PlanSet)
    assert marks(own.steps) == "Read the code+ Add a test> Write the fix+"


def test_a_total_that_begins_again_counts_its_last_reply(codex, rollout):
    log = rollout(OLD, "plan").play()
    usage = {"input_tokens": 7, "output_tokens": 2}
    log.add("token_count", info={"total_token_usage": usage, "last_token_usage": usage})
    assert [each.tokens for each in entries(codex, log, TokensUsed)] == [*[REPLY] * 6, Tokens(7, 2)]


def test_an_archived_rollout_is_the_same_transcript(codex, rollout):
    log = rollout(NEW, "plan").play()
    (before,), cursor = codex.transcripts(), passages(codex, log)[-1].cursor
    (archive := codex.home / "archived_sessions").mkdir()
    log.path = log.path.rename(archive / log.path.name)
    assert [each.key for each in codex.transcripts()] == [before.key]
    assert passages(codex, log, cursor) == []


def test_other_processes_import_the_same(rollout, monkeypatch, tmp_path):
    rollout(NEW, "scripts").play()
    assert_readers_agree(monkeypatch, tmp_path)
