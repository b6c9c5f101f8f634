from graphlib import CycleError, TopologicalSorter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taskpanel.errors import NotFound, Refused
from taskpanel.ledger.changes import Edge, refuse_cycle
from taskpanel.ledger.writer import MAX_NEW_EDGES
from tests.support.children import run_together
from tests.support.ledgers import on_disk, put
from tests.support.locks import hold


def edges(folder):
    return {key: (task["blockedBy"], task["blocks"]) for key, task in on_disk(folder).items()}


@pytest.fixture
def chain(folder):
    """3 is blocked by 2, which is blocked by 1."""
    put(folder, 1, blocks=["2"])
    put(folder, 2, blockedBy=["1"], blocks=["3"])
    put(folder, 3, blockedBy=["2"])
    return edges(folder)


def test_a_new_task_is_linked_at_both_ends(writer, folder):
    put(folder, 1)
    put(folder, 2)
    writer.create("Between", blocked_by=["1", "1"], blocks=["2"])
    assert edges(folder) == {"1": ([], ["3"]), "3": (["1"], ["2"]), "2": (["3"], [])}


def test_adding_a_dependency_again_changes_nothing(writer, folder, chain):
    writer.update("2", add_blocked_by=["1"], add_blocks=["3"])
    assert edges(folder) == chain


def test_a_dependency_on_no_task_is_refused(writer, folder, chain):
    with pytest.raises(NotFound, match="no task 9"):
        writer.create("New", blocked_by=["1", "9"])
    assert edges(folder) == chain


@pytest.mark.parametrize(
    ("write", "cycle"),
    [
        (lambda w: w.update("1", add_blocked_by=["1"]), "1 1"),
        (lambda w: w.update("1", add_blocked_by=["3"]), "1 3 2 1"),
        (lambda w: w.update("3", add_blocks=["1"]), "3 2 1 3"),
        (lambda w: w.create("New", blocked_by=["2"], blocks=["1"]), "(new) 2 1 (new)"),
    ],
)
def test_a_cycle_is_refused_and_spelled_out(writer, folder, chain, write, cycle):
    with pytest.raises(Refused) as refusal:
        write(writer)
    assert str(refusal.value) == f"that would make a cycle: {cycle.replace(' ', ' is blocked by ')}"
    assert edges(folder) == chain


def test_a_cycle_that_the_agent_made_does_not_stop_other_dependencies(writer, folder):
    put(folder, 1, blockedBy=["2"], blocks=["2"])
    put(folder, 2, blockedBy=["1"], blocks=["1"])
    put(folder, 3)
    assert writer.update("1", add_blocked_by=["3"]).blocked_by == ("2", "3")


def test_a_cycle_through_5000_tasks_is_found_and_told_briefly():
    with pytest.raises(
        Refused, match=r"1 is blocked by 5000 .{,70} \.\.\. .{,70} 2 is blocked by 1$"
    ):
        refuse_cycle(
            "1", [Edge("5000", "1")], lambda key: [] if key == "1" else [f"{int(key) - 1}"]
        )


@given(st.lists(st.builds(Edge, st.sampled_from("12345"), st.sampled_from("12345")), max_size=12))
def test_an_edge_is_refused_exactly_when_graphlib_finds_a_cycle(candidates):
    graph = dict.fromkeys("12345", ())
    for edge in candidates:
        grown = graph | {edge.blocked: (*graph[edge.blocked], edge.blocker)}
        try:
            TopologicalSorter(grown).prepare()
        except CycleError:
            with pytest.raises(Refused):
                refuse_cycle(edge.blocker, [edge], graph.get)
        else:
            refuse_cycle(edge.blocked, [edge], graph.get)
            graph = grown


def test_two_processes_cannot_each_add_half_of_a_cycle(folder):
    for task_id in range(40):
        put(folder, task_id)
    code = """
        result = []
        for pair in range(0, 40, 2):
            try:
                ours, theirs = str(pair + number), str(pair + 1 - number)
                LedgerWriter(folder).update(ours, add_blocks=[theirs])
                result.append(pair)
            except Refused:
                pass
    """
    first, second = run_together(code, folder, 2)
    assert sorted(first + second) == list(range(0, 40, 2))


def test_one_write_adds_no_more_dependencies_than_it_can_lock_briefly(writer, folder):
    ids = [put(folder, task_id).stem for task_id in range(MAX_NEW_EDGES + 1)]
    with pytest.raises(Refused, match="at most 100 dependencies"):
        writer.create("New", blocked_by=ids)
    assert len(writer.create("New", blocked_by=ids[1:]).blocked_by) == MAX_NEW_EDGES


def test_a_delete_takes_the_task_out_of_every_dependency(writer, folder, chain):
    put(folder, 4, blockedBy=["2", "3"])
    writer.delete("2", lambda _: None)
    assert edges(folder) == {"1": ([], []), "3": ([], []), "4": (["3"], [])}


def test_a_delete_that_happened_is_no_error_for_one_busy_neighbour(
    writer, folder, chain, impatient
):
    hold(folder / "1.json")
    assert writer.delete("2", lambda _: None).id == "2"
    assert edges(folder) == {"1": ([], ["2"]), "3": ([], [])}
