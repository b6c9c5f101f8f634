"""A view that follows one change after another ends as one that is made from the last table."""

from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from taskpanel.layout import tree
from taskpanel.layout.glyphs import UNICODE
from taskpanel.layout.listing import Listing, TaskCounts, TaskSubset, TeamRows, search
from taskpanel.layout.tree import Forest, TreeRows
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import Changes, TaskReading
from taskpanel.tasks.table import TableBuilder
from tests.layout.tables import look

IDS = st.sampled_from("1234567")
TASKS = st.builds(
    lambda *texts, **fields: PlainTask(*texts, **fields),
    IDS,
    st.sampled_from(["red", "green"]),
    owner=st.sampled_from([None, "api", "qa"]),
    status=st.sampled_from(["pending", "in_progress", "completed"]),
    blocked_by=st.lists(IDS, max_size=2).map(tuple),
)


def apply(builder, *steps):
    """A task is written, and an id deleted."""
    seen = [TaskReading(step, 0.0, 0.0) for step in steps if isinstance(step, PlainTask)]
    gone = [step for step in steps if isinstance(step, str)]
    return builder.apply(Changes(seen, gone), now=0.0, wall=0.0, witnessed=False)


def views():
    found, loads, trees, how = search("red"), TaskCounts(), Forest(), look()
    for owner in ("api", "qa"):
        how.color_of(owner)
    return lambda table: (
        Listing(table, 2, found=found.groups_in(table)),
        TeamRows(loads.follow(table), [], 60, how),
        TreeRows(trees.follow(table), 60, UNICODE),
    )


@given(st.lists(st.lists(TASKS | IDS, min_size=1, max_size=4), max_size=12))
def test_any_changes(bursts):
    builder, followed = TableBuilder(), views()
    for burst in bursts:
        table = [apply(builder, step) for step in burst][-1]
        for kept_up, fresh in zip(followed(table), views()(table), strict=True):
            rows = fresh.window(0, 99)
            assert len(kept_up) == len(rows)
            for start in range(len(rows)):
                assert kept_up.window(start, 3) == rows[start : start + 3]
            positions = {row.entry.task.id: at for at, row in enumerate(rows) if row.entry}
            assert [*map(kept_up.position, "1234567")] == [*map(positions.get, "1234567")]


def test_one_change_to_a_long_list_is_looked_at_with_its_neighbours_alone():
    builder, tested = TableBuilder(), []
    tasks = [PlainTask(str(n), "x", blocked_by=(str(n - 1),) * (n % 2)) for n in range(2000)]
    found, trees = TaskSubset(lambda task: tested.append(task.id)), Forest()
    found.groups_in(apply(builder, *tasks))
    trees.follow(builder.table)
    tested.clear()
    with mock.patch.object(tree, "analyse", wraps=tree.analyse) as analyse:
        trees.follow(apply(builder, tasks[10]._replace(subject="renamed")))
        assert not analyse.called
        trees.follow(apply(builder, tasks[10]._replace(status="completed")))
        assert [list(call.args[0]) for call in analyse.call_args_list] == [["10", "11"]]
    found.groups_in(builder.table)
    assert tested == ["10", "11"]
