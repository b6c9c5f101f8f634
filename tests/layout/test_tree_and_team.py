from hypothesis import given
from hypothesis import strategies as st

from taskpanel.agents.model import Member
from taskpanel.layout.glyphs import UNICODE
from taskpanel.layout.listing import TaskCounts, TeamRows
from taskpanel.layout.tree import Forest, Node, TreeRows, analyse
from tests.layout.tables import ids, look, painted, table_of, waiting
from tests.support.ledgers import record


def tree(*records, width=60):
    return TreeRows(Forest().follow(table_of(*records)), width, UNICODE)


def test_tasks_nest_under_the_blocker_that_holds_them_up_longest():
    rows = tree(record(1), record(2), waiting(3, 2), waiting(4, 1, 3), record(5, "completed"))
    assert [line.partition(" Task")[0] for line in painted(rows, 60)] == [
        " ◆ longest open chain: 3 tasks",
        "   ○ 1",
        " ◆ ○ 2",
        " ◆ └ ◌ 3",
        " ◆   └ ◌ 4",
        "   ✓ 5",
    ]


def test_finished_tasks_are_no_part_of_the_longest_open_chain():
    done = [waiting(n, n - 1, status="completed") for n in range(1, 5)]
    table = table_of(*done, waiting(5, 4), record(6), waiting(7, 6))
    assert Forest().follow(table).longest_chain == {"6", "7"}


def test_cycles_are_named_and_their_tasks_still_shown():
    rows = tree(waiting(1, 3), waiting(2, 1), waiting(3, 2), waiting(4, 4))
    assert painted(rows, 60)[:2] == [" ! Cycle: 1 ← 3 ← 2 ← 1", " ! Cycle: 4 ← 4"]
    assert sorted(ids(rows)) == ["1", "2", "3", "4"]


def test_a_chain_of_5000_keeps_its_text_on_screen():
    rows = tree(*(waiting(n, n + 1) for n in range(1, 5001)), width=40)
    assert painted(rows, 40)[0].endswith("chain: 5000 tasks")
    assert painted(rows, 40)[-1].split()[:6] == ["◆", "4999└", "◌", "1", "Task", "1"]


def test_a_dense_graph_shows_each_task_once():
    rows = tree(*(waiting(n, *range(n)) for n in range(200)))
    assert ids(rows) == [str(n) for n in range(200)]


KEYS = st.sampled_from("1234567")


@given(st.dictionaries(KEYS, st.builds(Node, st.lists(KEYS).map(tuple), st.booleans())))
def test_any_graph_gives_each_task_once_and_only_true_cycles(nodes):
    trees, cycles = analyse(nodes)
    assert sorted(key for each in trees for key, _ in each.outline) == sorted(nodes)
    for cycle in cycles:
        pairs = zip(cycle, cycle[1:] + cycle[:1], strict=True)
        assert all(blocker in nodes[task].blockers for task, blocker in pairs)
    left = set(nodes)
    while free := {key for key in left if left.isdisjoint(nodes[key].blockers)}:
        left -= free
    assert bool(cycles) == bool(left)


def test_the_team_view_shows_who_works_who_idles_and_what_is_free():
    table = table_of(
        record(2, owner="qa"),
        record(3),
        waiting(4, 3),
        later=[record(1, "in_progress", owner="Guest"), record(5, "in_progress")],
    )
    roster = [Member("lead", state="waiting"), Member("qa", state="idle"), Member("new")]
    lines = painted(TeamRows(TaskCounts().follow(table), roster, 40, look()), 40)
    assert [" ".join(line.split()) for line in lines] == [
        "Guest ⠋ 1 Task 1 2m",
        "no owner ⠋ 5 Task 5 2m",
        "lead needs you",
        "qa idle, 1 assigned",
        "new no task",
        "Ready and unclaimed: 1",
        "○ 3 Task 3",
    ]
