"""Which work counts for which task and turn."""

from pathlib import Path

from taskpanel.agents import events
from taskpanel.agents.transcripts.plans import step
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import ListRef
from taskpanel.work.session import Log, SessionFold

LEAD = events.TranscriptInfo("claude", "s", ListRef("s", Path("/lists/s")), cwd=Path("/shop"))


def fold(key, *happened, **about):
    info = LEAD._replace(**about)
    log = Log("claude", Path("/home"), events.Transcript(key, Path(key), "", 0, 0.0))
    return log, events.Batch(info, happened, {}, 0)


def session_work(transcripts):
    session = SessionFold()
    for log, batch in transcripts:
        session.take(log, batch)
    return session.snapshot()


def edit(at, name):
    return events.FileEdited(f"e{at}", at, f"/shop/{name}", "@@ -0,0 +1 @@\n+a\n")


def status(at, task_id, value, **more):
    return events.TaskChanged(f"t{at}", at, task_id, {"status": value, **more})


def files(session, task_id, subject=""):
    return [Path(each).name for each in session.of_task(PlainTask(task_id, subject)).files]


def test_a_subagent_works_for_its_leads_task_and_a_teammate_for_its_own():
    lead = fold(
        "lead",
        edit(1, "before"),
        status(2, "1", "in_progress"),
        status(3, "2", "in_progress", owner="qa"),
        edit(4, "lead"),
        status(8, "1", "completed"),
        edit(9, "after"),
    )
    helper = fold("helper", edit(5, "helper"), is_subagent=True)
    teammate = fold("qa", edit(6, "qa"), is_subagent=True, member="qa")
    session = session_work([lead, helper, teammate])
    assert (files(session, "1"), files(session, "2")) == (["lead", "helper"], ["qa"])
    assert session.evidence.added == 5


def test_a_new_task_does_not_inherit_the_work_of_an_old_one_with_its_id():
    made = events.TaskChanged("new", 4, "1", {}, is_new=True)
    old = status(1, "1", "in_progress"), edit(2, "old"), status(3, "1", "completed")
    assert session_work([fold("lead", *old, made)]).of_task(PlainTask("1", "")) is None


def test_a_plans_steps_are_known_by_their_text_wherever_they_move():
    def plan(at, **statuses):
        return events.PlanSet(f"p{at}", at, [step(*each) for each in statuses.items()])

    happened = (
        plan(1, a="in_progress", b="pending"),
        edit(2, "a.py"),
        plan(3, b="in_progress", a="completed"),
        edit(4, "b.py"),
    )
    session = session_work([fold("lead", *happened)])
    assert (files(session, "9", "a"), files(session, "9", "b")) == (["a.py"], ["b.py"])


def test_a_tick_has_no_work_only_if_no_tool_was_used():
    happened = (
        events.CallStarted("c", 1, "read"),
        status(2, "1", "completed"),
        events.CallStarted("d", 3, "keep_list"),
        status(4, "2", "completed"),
    )
    session = session_work([fold("lead", *happened)])
    assert [session.of_task(PlainTask(each, "")).has_calls for each in "12"] == [True, False]


def test_turns_have_their_own_work_and_a_task_waits_between_them():
    happened = (
        events.Prompted("a", 10, "First"),
        status(11, "1", "in_progress"),
        edit(12, "a.py"),
        events.Said("m", 13, "Done."),
        events.TurnEnded("x", 14),
        events.Prompted("b", 100, "Second"),
        edit(100, "b.py"),
        status(105, "1", "completed"),
    )
    session = session_work([fold("lead", *happened)])
    assert [(turn.prompt, turn.message) for turn in session.turns] == [
        ("First", "Done."),
        ("Second", ""),
    ]
    assert [session.of_turn(i).files for i in (0, 1)] == [("/shop/a.py",), ("/shop/b.py",)]
    assert session.worked_in(0) == 4
    assert session.of_task(PlainTask("1", "")).waited == 86


def test_a_queued_prompt_dated_before_the_turns_end_still_ends_the_wait():
    happened = (
        events.Prompted("a", 10, "First"),
        status(11, "1", "in_progress"),
        events.TurnEnded("x", 14),
        events.Prompted("b", 13.999, "Queued"),
        edit(100, "b.py"),
        status(105, "1", "completed"),
    )
    assert session_work([fold("lead", *happened)]).of_task(PlainTask("1", "")).waited == 0
