import json
import os

import pytest

from taskpanel.agents.events import (
    CommandRan,
    FileEdited,
    PlanSet,
    Prompted,
    Said,
    Tokens,
    TokensUsed,
)
from tests.support.codex import NEW, OLD, PROJECT, marks, update

REPLY = Tokens(input=60, output=10, cache_read=40)


def batches(codex, log, cursor=None):
    (transcript,) = (each for each in codex.transcripts() if each.path == log.path)
    return list(codex.events(transcript, cursor))


def events(codex, log, kind=object):
    told = (event for batch in batches(codex, log) for event in batch.events)
    return [event for event in told if isinstance(event, kind)]


RUNS = [
    (NEW, "plain-calls", ["A> B.", "A+ B>"], ["a.txt", "sub/c.txt"], 7),
    (OLD, "plain-calls", ["A> B.", "A+ B>"], ["a.txt", "sub/c.txt"], 7),
    (NEW, "scripts", ["A> B.", "A+ B>", "A+ B.", "A+ B+ C>", "A+ B+ C+"], ["a.txt", "b.txt"], 14),
    (NEW, "subagent", ["Sub step>"], ["s.txt"], 3),
    (OLD, "fork", [], [], 1),
    (NEW, "work", ["A>"], ["d.txt", "a.txt", "d.txt", "b.txt"], 6),
    (OLD, "work", ["A>"], ["a.txt", "d.txt"], 7),
]


@pytest.mark.parametrize(("version", "name", "plans", "files", "replies"), RUNS)
def test_what_a_recording_tells(codex, rollout, version, name, plans, files, replies):
    log = rollout(version, name).play()
    assert [marks(each.steps) for each in events(codex, log, PlanSet)] == plans
    assert [each.path for each in events(codex, log, FileEdited)] == [
        str(PROJECT / file) for file in files
    ]
    assert [each.tokens for each in events(codex, log, TokensUsed)] == [REPLY] * replies
    told = events(codex, log)
    assert len({(type(each), each.id) for each in told}) == len(told)


@pytest.mark.parametrize(("version", "name"), [run[:2] for run in RUNS])
def test_reading_a_line_at_a_time_gives_the_same_events(codex, rollout, version, name):
    log, cursor, told = rollout(version, name), None, set()
    for _ in log.steps():
        for batch in batches(codex, log, cursor):
            cursor = json.loads(json.dumps(batch.cursor))
            told.update(map(repr, batch.events))
        notes = cursor["notes"] | {"policy": None}
        assert json.dumps(notes).count('"') == 2 * len(notes), "a cursor holds no text"
    assert told == set(map(repr, events(codex, log)))
    assert batches(codex, log, cursor) == []


def test_a_subagent_counts_for_its_lead_but_has_its_own_plan(codex, rollout):
    lead, helper = rollout(NEW, "lead").play(), rollout(NEW, "subagent").play()
    info = batches(codex, helper)[0].info
    assert (info.session, info.list.name, info.is_subagent) == (lead.id, helper.id, True)
    assert info.project == PROJECT
    assert not batches(codex, lead)[0].info.is_subagent


def test_a_fork_repeats_its_parents_run_with_the_true_times(codex, rollout):
    parent, fork = rollout(NEW, "parent").play(), rollout(NEW, "fork").play()
    *repeated, own = events(codex, fork, PlanSet)
    assert repeated == events(codex, parent, PlanSet)
    assert marks(own.steps) == "Read the code+ Add a test> Write the fix+"


def test_a_total_that_begins_again_counts_its_last_reply(codex, rollout):
    log = rollout(OLD, "plan").play()
    usage = {"input_tokens": 7, "output_tokens": 2}
    log.add("token_count", info={"total_token_usage": usage, "last_token_usage": usage})
    assert [each.tokens for each in events(codex, log, TokensUsed)] == [*[REPLY] * 6, Tokens(7, 2)]


def test_an_archived_rollout_is_the_same_transcript(codex, rollout):
    log = rollout(NEW, "plan").play()
    (before,), cursor = codex.transcripts(), batches(codex, log)[-1].cursor
    (archive := codex.home / "archived_sessions").mkdir()
    log.path = log.path.rename(archive / log.path.name)
    assert [each.key for each in codex.transcripts()] == [before.key]
    assert batches(codex, log, cursor) == []


@pytest.mark.parametrize("version", [NEW, OLD])
def test_a_turn_has_one_prompt_and_its_reply(codex, rollout, version):
    texts = events(codex, rollout(version, "work").play(), Prompted | Said)
    assert [(type(each), each.text) for each in texts] == [
        (Prompted, "go"),
        (Said, "All **done**."),
    ]


def test_a_turn_that_begins_by_itself_has_an_empty_prompt(codex, rollout):
    prompts = events(codex, rollout(NEW, "asking").play(), Prompted)
    assert [each.text for each in prompts][-3:] == ["Implement the plan.", "", ""]


def commands(codex, log):
    ran = events(codex, log, CommandRan)
    return [(c.command, c.exit_code, "cut" if c.is_output_cut else c.output) for c in ran]


def test_commands_that_scripts_ran(codex, rollout):
    log = rollout(NEW, "work").play()
    assert commands(codex, log) == [
        ("echo out; echo err >&2; exit 3", 3, "out\nerr\n"),
        ("sleep 2; echo late; exit 2", 2, "late\n"),
        ("seq 1 300000", 0, "cut"),
        ("echo bg; sleep 100", None, "bg\n"),
    ]
    late = events(codex, log, CommandRan)[1]
    assert (late.cwd, round(late.at - late.started)) == (PROJECT, 2)


def test_commands_of_an_older_codex(codex, rollout):
    failed, *rest = commands(codex, rollout(OLD, "work").play())
    assert (failed[1], sorted(failed[2].split())) == (3, ["err", "out"])
    assert rest == [("sleep 2; echo late; exit 2", None, "cut"), ("seq 1 300000", 0, "cut")]


def test_an_older_codex_learns_the_end_of_a_long_command_from_a_later_call(codex, rollout):
    log = rollout(OLD, "work").play("session ID 42848")
    log.add("function_call", call_id="c", name="write_stdin", arguments='{"session_id": 42848}')
    log.add("function_call_output", call_id="c", output="Process exited with code 2\nOutput:\nlate")
    assert commands(codex, log)[1:] == [("sleep 2; echo late; exit 2", 2, "late")]


def edits(codex, log):
    return [(os.path.basename(e.path), e.change, e.diff) for e in events(codex, log, FileEdited)]


def test_edits_have_their_diffs(codex, rollout):
    made = [
        ("d.txt", "created", "@@ -0,0 +1,1 @@\n+x\n"),
        ("a.txt", "created", "@@ -0,0 +1,2 @@\n+one\n+two\n"),
    ]
    assert edits(codex, rollout(NEW, "work").play()) == [
        *made,
        ("d.txt", "deleted", "@@ -1,1 +0,0 @@\n-x\n"),
        ("b.txt", "updated", "@@ -1,2 +1,2 @@\n-one\n+uno\n two\n"),
    ]
    assert edits(codex, rollout(OLD, "work").play()) == made[::-1]


def test_an_older_codex_has_only_the_patch_for_a_diff(codex, rollout):
    log = rollout(OLD, "work").play("turn_context")
    patch = "*** Begin Patch\n*** Update File: a\n*** Move to: b\n-x\n+y\n*** End Patch"
    log.add("custom_tool_call", call_id="c", name="apply_patch", input=patch)
    report = "Exit code: 0\nOutput:\nSuccess. Updated the following files:\nM b\n"
    log.add("custom_tool_call_output", call_id="c", output=report)
    assert edits(codex, log) == [("b", "updated", "@@\n-x\n+y\n")]
    assert events(codex, log, FileEdited)[0].moved_from.endswith(os.sep + "a")


def test_a_moved_file_has_its_old_path(codex, rollout):
    made = events(codex, rollout(NEW, "work").play(), FileEdited)
    assert [os.path.basename(each.moved_from) for each in made] == ["", "", "", "a.txt"]


@pytest.mark.parametrize("delay", [0, 0.001])
def test_the_reply_that_starts_a_task_counts_before_it_whenever_it_is_counted(codex, begun, delay):
    begun.script(update("A", status="in_progress"))
    called, begun.now = begun.now - 1, begun.now - 1 + delay
    begun.add("token_count", info={"total_token_usage": {"output_tokens": 10}})
    plan, tokens = events(codex, begun, PlanSet | TokensUsed)
    assert tokens.at == pytest.approx(called, abs=1e-4)
    assert tokens.at < plan.at


TEST = "const r = await tools.exec_command({cmd: 'pytest', yield_time_ms: 1500});"
POLL = "const r = await tools.write_stdin({session_id: 7, chars: ''});"
WITH_ID = "text(r.output); if (r.session_id) text(`SESSION_ID=${r.session_id}`)"
BOTH = "const rs = await Promise.all([tools.exec_command({cmd: 'tsc'}), tools.exec_command(%s)]);"


def in_script(log, source, *printed, head="Script completed"):
    """Adds a script and its result as Codex 0.144 does, which records no command by itself."""
    key = f"c{log.now}"
    if source.startswith("{"):
        log.add("function_call", call_id=key, name="wait", arguments=source)
    else:
        log.add("custom_tool_call", call_id=key, name="exec", input=source)
    parts = [f"{head}\nWall time 0.1 seconds\nOutput:\n", *printed]
    log.add("custom_tool_call_output", call_id=key, output=[{"text": each} for each in parts])


@pytest.mark.parametrize(
    ("source", "printed", "ran"),
    [
        (f"{TEST} text(r.output)", ["3 passed"], [("pytest", None, "3 passed")]),
        (f"{TEST} text(r.output)", ["a\nexit 0"], [("pytest", None, "a\nexit 0")]),
        (
            f"{TEST} text(r.output); text(`exit:${{r.exit_code}}`)",
            ["F", "exit:1"],
            [("pytest", 1, "F")],
        ),
        (f"{TEST} text(r)", ['{"exit_code":2,"output":"E"}'], [("pytest", 2, "E")]),
        (TEST, [], [("pytest", None, "cut")]),
        (BOTH % "{cmd: 'ls'}", ["a", "b"], [("tsc\nls", None, "a\nb")]),
        (
            BOTH % "{cmd: 'ls'}",
            ['{"exit_code":2,"output":"a"}', '{"exit_code":0,"output":"b"}'],
            [("tsc", 2, "a"), ("ls", 0, "b")],
        ),
        ("tools.exec_command({cmd: 'ls'}", ["Script error:\nSyntaxError: ("], []),
    ],
)
def test_the_commands_of_a_script_in_codex_0_144(codex, rollout, source, printed, ran):
    log = rollout(OLD, "work").play("turn_context")
    in_script(log, source, *printed)
    assert commands(codex, log) == ran


def test_a_long_command_of_codex_0_144_ends_in_a_later_script(codex, rollout):
    log = rollout(OLD, "work").play("turn_context")
    in_script(log, TEST + WITH_ID, head="Script running with cell ID 7")
    in_script(log, '{"cell_id": "7"}', "..", "SESSION_ID=7")
    cursor = batches(codex, log)[-1].cursor
    assert commands(codex, log) == []
    in_script(log, POLL + WITH_ID, " 3 passed")
    assert commands(codex, log) == [("pytest", None, ".. 3 passed")]
    resumed = [event for batch in batches(codex, log, cursor) for event in batch.events]
    assert events(codex, log, CommandRan)[0] in resumed


def test_output_that_came_when_its_time_was_up_is_not_the_whole(codex, rollout):
    log = rollout(OLD, "work").play("turn_context")
    in_script(log, f"{TEST.replace('1500', '250')} text(r.output)", "3 passed")
    in_script(log, "await tools.apply_patch('')")
    [ran] = events(codex, log, CommandRan)
    assert (ran.is_background, ran.is_output_cut) == (True, True)
