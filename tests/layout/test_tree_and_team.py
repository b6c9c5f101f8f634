from hypothesis import given
from hypothesis import strategies as st

from taskpanel.layout.glyphs import UNICODE
from taskpanel.layout.graph import Node, analyse
from taskpanel.layout.team import TeamRows
from taskpanel.layout.tree import TreeRows
from tests.layout.tables import ids, look, painted, table_of, waiting
from tests.support.ledgers import record


def tree(*records, width=60):
    return TreeRows(table_of(*records), width, UNICODE)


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
    assert tree(*done, waiting(5, 4), record(6), waiting(7, 6)).graph.longest_chain == {"6", "7"}


def test_cycles_are_named_and_their_tasks_still_shown():
    rows = tree(waiting(1, 3), waiting(2, 1), waiting(3, 2), waiting(4, 4))
    assert painted(rows, 60)[:2] == [" ! Cycle: 1 ← 3 ← 2 ← 1", " ! Cycle: 4 ← 4"]
    assert sorted(ids(rows)) == ["1", "2", "3", "4"]


def test_a_chain_of_5000_keeps_its_text_on_screen():
    rows = tree(*(waiting(n, n + 1) for n in range(1, 5001)), width=40)
    assert len(rows.graph.longest_chain) == 5000
    assert painted(rows, 40)[-1].split()[:6] == ["◆", "4999└", "◌", "1", "Task", "1"]


def test_a_dense_graph_shows_each_task_once():
    rows = tree(*(waiting(n, *range(n)) for n in range(200)))
    assert ids(rows) == [str(n) for n in range(200)]


def test_an_edit_that_moves_no_task_reuses_the_analysis():
    before = tree(record(1), waiting(2, 1))
    renamed = table_of(record(1, subject="Other"), waiting(2, 1))
    finished = table_of(record(1, "completed"), waiting(2, 1))
    assert TreeRows(renamed, 60, UNICODE, before).graph is before.graph
    assert not TreeRows(finished, 60, UNICODE, before).graph.longest_chain


KEYS = st.sampled_from("1234567")


@given(st.dictionaries(KEYS, st.builds(Node, st.lists(KEYS).map(tuple), st.booleans())))
def test_any_graph_gives_each_task_once_and_only_true_cycles(nodes):
    graph = analyse(nodes)
    assert sorted(key for key, _ in graph.outline) == sorted(nodes)
    for cycle in graph.cycles:
        pairs = zip(cycle, cycle[1:] + cycle[:1], strict=True)
        assert all(blocker in nodes[task].blockers for task, blocker in pairs)
    left = set(nodes)
    while free := {key for key in left if left.isdisjoint(nodes[key].blockers)}:
        left -= free
    assert bool(graph.cycles) == bool(left)


def test_the_team_view_shows_who_works_who_idles_and_what_is_free():
    table = table_of(
        record(2, owner="qa"),
        record(3),
        waiting(4, 3),
        later=[record(1, "in_progress", owner="Guest"), record(5, "in_progress")],
    )
    lines = painted(TeamRows(table, ["lead", "qa"], 40, look()), 40)
    assert [" ".join(line.split()) for line in lines] == [
        "Guest ⠋ 1 Task 1 2m",
        "no owner ⠋ 5 Task 5 2m",
        "lead idle",
        "qa idle, 1 assigned",
        "Ready and unclaimed: 1",
        "○ 3 Task 3",
    ]
