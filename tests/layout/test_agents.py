from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taskpanel.agents.model import AgentProgress, Member, Subagent
from taskpanel.layout.activity import activity_of, state_lines
from taskpanel.layout.board import BoardRows
from taskpanel.layout.line import plain
from tests.layout.tables import agent, choice_of, look, table_of
from tests.support.ledgers import record

ONE_RUNNING = table_of(record(1, "in_progress"), record(2))
DONE = table_of(record(1, "completed"))


def words(lines):
    return " ".join(" ".join(map(plain, lines)).split())


def beneath(one, table, width=60, room=9):
    found = activity_of(choice_of(one), table, width, room, look()).beneath
    return {task_id: [each.text for each in lines] for task_id, lines in found.items()}


@pytest.mark.parametrize(
    ("fields", "table", "line"),
    [
        ({"state": "working"}, ONE_RUNNING, ""),
        ({"state": "unknown"}, ONE_RUNNING, ""),
        ({"state": "waiting", "waiting_for": "run ls?"}, DONE, "▲ Needs you, 2m: run ls?"),
        ({"state": "waiting", "since": None}, DONE, "▲ Needs you"),
        ({"state": "waiting", "waits_in_own_dialog": True}, DONE, "· Idle 2m, in a dialog"),
        ({"state": "idle"}, DONE, "· Idle 2m"),
        ({"is_suspended": True}, DONE, "! Suspended: type fg in its terminal to go on"),
        ({"state": "idle"}, ONE_RUNNING, "· Idle 2m, 2 tasks unfinished"),
        ({"state": "idle", "has_background_shell": True}, DONE, "· Idle 2m, a shell still runs"),
        ({"state": "idle", "error": "429"}, DONE, "! Stopped on an error, 2m: 429"),
    ],
)
def test_the_state_line(fields, table, line):
    choice = choice_of(agent(**{"since": 0.0, **fields}))
    assert words(state_lines(choice, table, 60, 12, look())) == line


def test_of_several_agents_on_one_list_the_one_that_waits_is_named():
    choice = choice_of(agent(name="bob", state="waiting"), agent(state="working"))
    assert words(state_lines(choice, DONE, 60, 12, look())) == "▲ bob needs you"


def test_activity_is_the_first_thing_that_a_narrowing_pane_drops():
    busy = agent(state="working", activity="Edit a.py", subagents=(Subagent("s", "Search", 1.0),))
    assert beneath(busy, ONE_RUNNING, 48) == {"1": ["Edit a.py", "└ Search"]}
    assert beneath(busy, ONE_RUNNING, 46) == {"1": ["└ Search"]}
    assert beneath(busy, ONE_RUNNING, 30) == {}


def test_subagents_that_do_not_fit_are_counted():
    busy = agent(state="working", subagents=(Subagent("s", "Search", 1.0),) * 5)
    assert beneath(busy, ONE_RUNNING, room=2) == {"1": ["└ Search", "… 4 more"]}


def test_in_a_team_each_task_has_its_own_owners_activity():
    roster = [Member("lead", activity="Read a"), Member("qa", activity="Bash make"), Member("db")]
    running = (record(n, "in_progress", owner=o) for n, o in enumerate(("qa", "db", "lead", "x")))
    lead = agent(roster, state="working", activity="Read a")
    assert beneath(lead, table_of(*running)) == {"0": ["Bash make"], "2": ["Read a"]}


@pytest.mark.parametrize(
    ("state", "line"), [("working", "⠋ Working: Edit a 2m"), ("unknown", "▸ State unknown: Edit a")]
)
def test_an_agent_with_no_running_task_still_shows_what_it_does(state, line):
    choice = choice_of(agent(state=state, since=1.0, activity="Edit a"))
    assert words(activity_of(choice, table_of(), 30, 3, look(wall=130)).apart) == line


@pytest.mark.parametrize(
    ("fields", "row"),
    [
        (
            {"state": "working", "name": "fix", "branch": "main"},
            "⠋ shop fix · main 1/2 ━━━━──── 2m Go",
        ),
        ({"state": "waiting", "waiting_for": "ok?"}, "▲ shop 1/2 ━━━━──── waits 2m ok?"),
        ({"state": "unknown"}, "▸ shop 1/2 ━━━━──── unknown Go"),
        (
            {"state": "idle", "error": "429"},
            "! shop 1/2 ━━━━──── error 2m stopped on an error: 429",
        ),
        (
            {"state": "idle", "has_background_shell": True},
            "· shop 1/2 ━━━━──── idle 2m a shell still runs · 1 task unfinished · Go",
        ),
    ],
)
def test_a_row_of_the_board(fields, row):
    progress = AgentProgress(agent(since=0.0, **fields), 1, 2, "Go")
    assert words(BoardRows([progress], {}, look()).lines(-1, 70, 9)[0]) == row


@pytest.mark.parametrize("state", ["working", "idle"])
def test_the_board_says_that_a_plan_is_old(state):
    progress = AgentProgress(agent(state=state), 1, 2, outdated="a script computed the plan")
    assert words(BoardRows([progress], {}, look()).lines(-1, 70, 9)[0][1:]) == "old plan"


def test_the_board_names_each_tool_once_there_are_several():
    mixed = [AgentProgress(agent(kind=kind)) for kind in ("claude", "codex")]
    assert "codex" in words(BoardRows(mixed, {}, look()).lines(0, 60, 9)[1])
    assert "codex" not in words(BoardRows(mixed[1:], {}, look()).lines(0, 60, 9)[0])


def test_on_a_crowded_board_only_those_who_need_the_user_keep_a_second_line():
    states = ("waiting", "waiting", "working", "working")
    crowd = [AgentProgress(agent(state=s, waiting_for="ok?", activity="Edit")) for s in states]
    assert [len(lines) for lines in BoardRows(crowd, {}, look()).lines(0, 36, 4)] == [2, 2, 1, 1]


def board_names(agents, width):
    rows = BoardRows([AgentProgress(each, 1, 3) for each in agents], {}, look()).lines(
        None, width, 0
    )
    return [" ".join(plain(lines[0])[3:].partition("1/3")[0].split()) for lines in rows]


def in_worktrees(*branches, project="cachetools", **fields):
    fields = {"project": Path("/", project), "state": "idle", "since": 0.0, **fields}
    return [
        agent()._replace(id=f"{project}{at}", branch=b, **fields) for at, b in enumerate(branches)
    ]


TREES = in_worktrees("feature/ttl-cache", "feature/tlru-order", "feature/typing")


@pytest.mark.parametrize(
    ("agents", "width", "names"),
    [
        (TREES, 100, [f"cachetools {each.branch}" for each in TREES]),
        (TREES, 40, [each.branch for each in TREES]),
        (
            TREES + in_worktrees("main", project="api"),
            40,
            ["cachet… …ttl-cache", "cachet… …tlru-order", "cachet… …typing", "api main"],
        ),
        (in_worktrees("a", "b", session_title="Make the cache's keys stable"), 40, ["a", "b"]),
        (in_worktrees("main", "main"), 40, ["cachetools main #1", "cachetools main #2"]),
    ],
)
def test_a_narrow_board_cuts_what_the_rows_share(agents, width, names):
    assert board_names(agents, width) == names


_WORDS = st.lists(
    st.sampled_from(["fix/", "cache-", "a", "b", "very-long-word", "缓存"]), max_size=6
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.tuples(_WORDS, _WORDS, _WORDS), max_size=6), st.integers(30, 120))
def test_no_two_rows_of_the_board_read_alike(parts, width):
    agents = [
        in_worktrees("".join(branch), project="p" + "".join(project).replace("/", "-"))[0]._replace(
            id=str(at), session_title="".join(title)
        )
        for at, (project, title, branch) in enumerate(parts)
    ]
    assert len(set(board_names(agents, width))) == len(agents)


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("It is in. Shall I open a PR?", "It is in. Shall I open a PR?"),
        ("Done. " * 20 + "\n\n**Which store?**\n1. Redis\n2. Postgres", "Which store?"),
        (
            "The cache is in, with tests.\n```\nx = a ? b\nok?\n```\n" + "More. " * 20,
            "The cache is",
        ),
    ],
)
def test_a_row_shows_the_question_that_a_message_asks(message, shown):
    progress = AgentProgress(agent(state="idle", last_message=message))
    assert words(BoardRows([progress], {}, look()).lines(0, 40, 9)[0][1:]).startswith(f'"{shown}')


@pytest.mark.parametrize(("wall", "age"), [(159.0, ""), (345.0, "4m")])
def test_a_command_shows_its_own_age_after_a_minute(wall, age):
    busy = agent(state="working", since=0.0, activity="Run pytest", command_started=100.0)
    context = look(wall)
    under = activity_of(choice_of(busy), ONE_RUNNING, 60, 9, context).beneath["1"]
    assert [each.since for each in under] == [100.0 if age else None]
    assert age or context.age.valid_for == 1.0
    detail = words(BoardRows([AgentProgress(busy)], {}, context).lines(0, 60, 9)[0][1:])
    assert detail == f"Run pytest {age}".strip()
