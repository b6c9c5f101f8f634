"""Records of work, and the evidence that they add up to."""

import json
from math import inf

import pytest

from taskpanel.agents import events
from taskpanel.work.attribution import AgentWork, evidence_in
from taskpanel.work.evidence import WorkSource
from taskpanel.work.records import from_row, to_row
from tests.support.work import records_of

STEPS = {
    "edit": lambda *at: events.FileEdited(*at, "/shop/a.py", "@@ -1 +1,2 @@\n-a\n+b\n+++c\n"),
    "docs": lambda *at: events.FileEdited(*at, "/shop/README.MD", "@@ -0,0 +1 @@\n+a\n"),
    "outside": lambda *at: events.FileEdited(*at, "/shop-notes/a.py"),
    "pass": lambda *at: events.CommandRan(*at, "pytest", 0),
    "fail": lambda *at: events.CommandRan(*at, "pytest -q", 1),
    "piped": lambda *at: events.CommandRan(*at, "pytest | wc", 0),
    "lint": lambda *at: events.CommandRan(*at, "ruff check", 0),
    "ls": lambda *at: events.CommandRan(*at, "ls", 1),
    "prompt": lambda *at: events.Prompted(*at, "Go on"),
    "end": events.TurnEnded,
    "ask": lambda _, at: events.CallStarted("question", at, "ask"),
    "answer": lambda _, at: events.CallEnded("question", at),
}


def evidence_of(records, spans=((-inf, inf),)):
    agent = AgentWork(WorkSource("claude", None, "s"), "s")
    for record in records:
        agent.add(record)
    return evidence_in({agent: spans})


def story(text):
    """The steps happen at 1, 2, 3 and so on."""
    return records_of(*(STEPS[step](str(at), at) for at, step in enumerate(text.split(), 1)))


@pytest.mark.parametrize(
    ("steps", "check"),
    [
        ("ls", None),
        ("docs outside", None),
        ("edit", "none"),
        ("pass edit", "none"),
        ("fail edit", "unclear"),
        ("edit pass docs outside", "passed"),
        ("edit fail pass", "passed"),
        ("fail edit lint", "unclear"),
        ("edit pass fail", "failed"),
        ("edit fail lint", "failed"),
        ("edit lint piped", "unclear"),
        ("edit fail piped", "failed"),
    ],
)
def test_the_verdict_is_of_the_results_that_stand(steps, check):
    assert evidence_of(story(steps)).check == check


def test_lines_and_files_count_once_however_often_they_are_read():
    records = story("edit docs edit pass")
    evidence = evidence_of([*records, *reversed(records)])
    assert (evidence.added, evidence.removed, evidence.check) == (5, 2, "passed")
    assert evidence.files == ("/shop/a.py", "/shop/README.MD")


def test_waited_is_the_time_between_turns_and_at_questions():
    records = story("prompt edit end ls ls prompt ask ls answer end")
    assert evidence_of(records).waited == 3 + 2
    assert evidence_of(records, [(4, 8)]).waited == 2 + 1
    assert evidence_of(records, [(9, 15)]).waited == 5


def test_a_check_that_ran_through_an_edit_does_not_pass_it():
    records = records_of(
        events.CallStarted("e", 2, "edit"),
        STEPS["edit"]("e", 3),
        events.CommandRan("c", 4, "pytest", 0, started=1),
    )
    assert evidence_of(records).check == "unclear"


def test_commits_and_the_pull_request_come_from_the_output():
    url = "https://github.com/shop/api/pull/7"
    evidence = evidence_of(
        records_of(
            events.CommandRan("a", 1, "git commit -m a", 0, "[main (root-commit) aaaaaaa] a\n"),
            events.CommandRan("b", 2, "git -C . commit -m b", 0, "[fix/x bbbbbbb] b\n"),
            events.CommandRan("c", 3, "git commit --amend", 0, "[fix/x ccccccc] b\n"),
            events.CommandRan("d", 4, "cat log", 0, "[main ddddddd] d\n"),
            events.CommandRan("e", 5, "gh pr create --fill", 0, f"Creating\n{url}\n"),
        )
    )
    assert (evidence.commits, evidence.pull_request) == (("aaaaaaa", "ccccccc"), url)


def test_records_can_be_stored_and_hold_no_private_text():
    records = records_of(
        events.Prompted("a", 1, "SECRET"),
        events.FileEdited("b", 2, "/shop/a.py", "@@ -0,0 +1 @@\n+SECRET\n"),
        events.CommandRan("c", 3, "npm run test:SECRET -- SECRET", 1, "SECRET"),
        events.CommandRan("d", 4, "git commit -m SECRET", 0, "[SECRET aaaaaaa] SECRET"),
        events.TurnEnded("e", 5, "SECRET"),
    )
    stored = json.dumps([to_row(record) for record in records])
    assert len(records) == 9
    assert "SECRET" not in stored
    records[2] = records[2]._replace(text=None)
    assert [from_row(row) for row in json.loads(stored)] == records


@pytest.mark.parametrize(
    ("command", "check"),
    [
        ("cd api && pytest", "passed"),
        ("cd .. && pytest", "passed"),
        ("cd ../shop-old && pytest", "none"),
        ("cd ~/other && pytest", "none"),
        ("gcc -o try /tmp/try.c", "none"),
        ("gcc -o /tmp/try try.c", "passed"),
        ("pytest /shop/test_a.py", "passed"),
        ("cd ../shop-old && pytest -c /shop/pyproject.toml", "none"),
        ("docker exec web pytest /app/test_a.py", "passed"),
        ("cd ~\0 && pytest", "passed"),
    ],
)
def test_a_pass_outside_the_project_proves_nothing(command, check):
    ran = events.CommandRan("2", 2, command, 0)
    assert evidence_of(records_of(STEPS["edit"]("1", 1), ran)).check == check


@pytest.mark.parametrize(
    ("script", "check"),
    [
        ("pushd api && ls && popd && cd web && pytest", "failed"),
        ("pushd api && pushd ../web && popd && pytest", "passed"),
        ("pushd api && (popd) && pytest", "passed"),
        ("cd api && cd /tmp && cd - && pytest", "passed"),
    ],
)
def test_only_a_pass_in_the_same_folder_mends_a_failure(script, check):
    failed = events.CommandRan("1", 1, "cd api && pytest", 1)
    assert evidence_of(records_of(failed, events.CommandRan("2", 2, script, 0))).check == check
