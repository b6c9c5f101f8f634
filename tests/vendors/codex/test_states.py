"""Prompts, questions, goals, rewinds and compressed sessions."""

from itertools import groupby

import pytest

from taskpanel.agents.events import PlanSet, Undone
from taskpanel.cli import main
from taskpanel.settings.model import Settings
from taskpanel.system import tmux
from taskpanel.work.evidence import evidence_of
from taskpanel.work.maker import RecordMaker
from taskpanel.work.reading import WorkReaders
from taskpanel.work.session import Log
from tests.support.codex import DAEMON, NEW, marks, provider, told

AT_PROMPT = "[ ! ] Action Required | Fix it | site"
ESCALATED = "tools.exec_command({cmd: 'npm publish', sandbox_permissions: 'require_escalated'})"


@pytest.fixture
def titles(monkeypatch):
    """The title of each process's pane."""
    found = {}
    monkeypatch.setattr(tmux, "is_inside", lambda: True)
    monkeypatch.setattr(tmux, "pane_title", lambda pid, since: found.get(pid))
    return found


@pytest.mark.parametrize(
    ("title", "state"),
    [
        (AT_PROMPT, "waiting: run npm publish?"),
        (AT_PROMPT.replace("!", "."), "waiting: run npm publish?"),
        ("⠧ Fix it | site", "working: Run npm publish"),
        ("⠧ Action Required | site", "working: Run npm publish"),
        ("a title of the user's own", "unknown: Run npm publish"),
        (None, "unknown: Run npm publish"),
    ],
)
def test_the_panes_title_tells_a_prompt_from_a_running_command(
    machine, begun, titles, title, state
):
    titles[10] = title
    machine.run(begun).script(f"await tools.exec_command({{cmd: 'ls'}}); {ESCALATED}", None)
    assert told(agent := machine.agent(begun)) == state
    assert (agent.request and agent.request.target) == ("npm publish" if agent.needs_user else None)


def test_a_prompt_that_opens_just_after_its_call_is_noticed(codex, machine, begun, titles):
    machine.run(begun).script("await tools.mcp__mail__send({})", None)
    assert (told(machine.agent(begun)), codex.scan().unsettled) == (
        "working: mcp__mail__send",
        (10,),
    )
    titles[10] = AT_PROMPT
    assert told(machine.agent(begun)) == "waiting: mcp__mail__send?"
    assert machine.agent(begun.answer("Script completed")).state == "working"


def test_the_title_is_the_terminals_and_never_the_daemons(machine, rollout, titles):
    begun = rollout(NEW, "turns").play("turn_context")
    machine.start(5, 0, *DAEMON)
    machine.load(5, begun.script(ESCALATED, None), at=begun.began)
    titles[5] = AT_PROMPT
    assert machine.agent(begun).state == "unknown"
    machine.start(10, begun.began - 1)
    titles[10] = AT_PROMPT
    assert [(each.pid, each.state) for each in machine.codex.scan().agents] == [(10, "waiting")]


def test_a_subagents_prompt_is_its_leads(machine, rollout, titles):
    lead = machine.run(rollout(NEW, "lead").play("wait_agent"))
    helper = rollout(NEW, "subagent").play('"ordinal":23').script(ESCALATED, None)
    machine.load(10, helper, at=helper.began)
    titles[10] = AT_PROMPT
    assert told(machine.agent(lead)) == "waiting: run npm publish?"


def test_questions_plans_and_goals_read_the_same_followed_or_met_at_any_line(
    codex, machine, rollout
):
    log, seen = machine.run(rollout(NEW, "asking")), []
    for _ in log.steps():
        seen.append(told(machine.agent(log)))
        assert [told(late) for late in provider(codex.home, codex.clock).scan().agents] == seen[-1:]
    assert [state for state, _ in groupby(seen)] == [
        *("idle", "working", "idle"),
        *("working", "waiting: Which database?", "idle", "working", "idle"),
        *("working", "waiting: approve the plan: Add a cache", "working", "idle"),
        # The goal has two turns.
        "working",
    ]


def test_a_question_comes_with_its_options(machine, rollout):
    log = machine.run(rollout(NEW, "asking").play("I asked."))
    agent = machine.agent(log)
    assert (agent.request.options, agent.last_message) == (("Postgres", "SQLite"), "I asked.")


def test_the_title_tells_that_a_question_was_skipped(machine, rollout, titles):
    log = machine.run(rollout(NEW, "asking").play("I asked."))
    titles[10] = AT_PROMPT
    assert told(machine.agent(log)) == "waiting: Which database?"
    titles[10] = "⠧ Fix it | site"
    assert told(machine.agent(log)) == "working"
    titles[10] = AT_PROMPT
    assert (
        told(machine.agent(log.script(f"await {ESCALATED}", None))) == "waiting: run npm publish?"
    )


def test_a_long_plan_that_was_offered_before_we_looked_is_waiting(machine, begun):
    plan = "# Add a cache\n" + "- Measure it\n" * 4000
    begun.add("item_completed", item={"type": "Plan", "text": plan})
    machine.run(begun.add("task_complete", last_agent_message="Here is my plan."))
    assert told(machine.agent(begun)) == "waiting: approve the plan: Add a cache"


def test_a_goal_that_starts_no_further_turn_leaves_the_agent_idle(codex, machine, rollout):
    log = machine.run(rollout(NEW, "asking").play())
    assert (machine.agent(log).state, codex.scan().unsettled) == ("working", (10,))
    log.now += 3
    assert (machine.agent(log).state, codex.scan().unsettled) == ("idle", ())


def test_a_goal_that_is_met_ends_at_once(machine, rollout):
    log = machine.run(rollout(NEW, "asking").play("Goal turn 2"))
    log.add("thread_goal_updated", goal={"status": "complete"}).add("task_complete")
    assert machine.agent(log).state == "idle"


@pytest.fixture
def rewind(rollout):
    """Begins the second rollout of the thread of `before-rewind`."""

    def begin():
        log = rollout(NEW, "asking")
        name = f"{log.path.stem}_01a2b5e3-430f-7be1-bede-f2ebb1716153.jsonl"
        log.path = log.path.with_name(name)
        return log.play("session_meta")

    return begin


def test_a_rewind_keeps_the_agent_and_undoes_the_plan(codex, machine, rollout, rewind):
    first = machine.run(rollout(NEW, "before-rewind").play())
    (codex.home / "session_index.jsonl").write_text(f'{{"id":"{first.id}","thread_name":"Fix"}}\n')
    before, source = machine.agent(first), codex.open(first.ref)
    source.read(source.names())
    assert marks(source.tasks) == "A+ Undone>"
    machine.files[10][-1] = str((second := rewind()).path)
    after = machine.agent(second)
    assert (after.id, after.name, after.list.ref.key) == (before.id, "Fix", before.list.ref.key)
    assert (after.state, after.has_used_list) == ("idle", True)
    for each in (source, codex.open(after.list.ref)):
        each.read([second.path.name])
        assert marks(each.tasks) == "A> B."
    assert [each.ref.name for each in codex.lists()] == [first.id]
    assert [each.ref.name for each in codex.lists_by_id(first.id)] == [first.id]


def test_a_rewind_keeps_the_earlier_turns_on_show(codex, rollout, rewind):
    rollout(NEW, "before-rewind").play(), rewind()
    old, new = (
        WorkReaders(Settings()).read(Log("codex", codex.home, each))
        for each in sorted(codex.transcripts(), key=lambda each: len(each.path.name))
    )
    assert new.turns[: len(old.turns)] == old.turns != []
    assert len(new.evidence.sources) == 2


def test_a_rewind_tells_history_which_plans_no_longer_hold(codex, rollout, rewind):
    rollout(NEW, "before-rewind").play(), rewind()
    old, new = (
        [e for b in codex.events(each, None) for e in b.events if isinstance(e, PlanSet | Undone)]
        for each in sorted(codex.transcripts(), key=lambda each: len(each.path.name))
    )
    assert new[:-1] == old[:1]
    assert old[0].at < new[-1].since <= old[1].at


def test_doctor_names_compressed_sessions(begun, capsys):
    begun.path.rename(f"{begun.path}.zst")
    main(["doctor"])
    assert "1 compressed session (.jsonl.zst)" in " ".join(capsys.readouterr().out.split())


def test_a_check_that_ran_on_while_a_script_edited_proves_nothing(codex, begun):
    began = round(begun.now * 1000)
    begun.script("await tools.exec_command({cmd: 'ls'}); await tools.apply_patch(patch)")
    edit = {"type": "FileChange", "id": "e", "changes": {"a.py": {"type": "add", "content": "x"}}}
    begun.add("item_completed", item=edit, started_at_ms=began + 1000)
    check = {"type": "CommandExecution", "id": "c", "command": ["pytest"], "exit_code": 0}
    begun.add("item_completed", item=check, started_at_ms=began)
    (batch,) = codex.events(*codex.transcripts(), None)
    maker = RecordMaker(batch.info)
    assert evidence_of([r for e in batch.events for r in maker.records(e)]).check == "unclear"
