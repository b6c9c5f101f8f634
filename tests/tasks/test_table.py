from hypothesis import given
from hypothesis import strategies as st

from taskpanel.tasks.reading import task_from
from taskpanel.tasks.source import Changes, TaskReading
from taskpanel.tasks.table import FRESH_SECONDS, Group, TableBuilder
from tests.support.ledgers import record


def apply(builder, *records, gone=(), at=0.0, witnessed=True, displaces=False):
    seen = [TaskReading(task_from(each), at, at, displaces) for each in records]
    return builder.apply(Changes(seen, list(gone)), now=at, wall=at, witnessed=witnessed)


def test_a_blocker_that_is_completed_or_gone_frees_its_task():
    builder = TableBuilder()
    table = apply(builder, record(1), record(2), record(3, blockedBy=["2", "1"]))
    assert table.get("3").open_blockers == ("1", "2")
    assert apply(builder, record(1, "completed")).get("3").open_blockers == ("2",)
    assert apply(builder, gone=["2"]).get("3").group is Group.READY


def test_a_completion_is_fresh_for_30_seconds_and_only_if_witnessed():
    builder = TableBuilder()
    apply(builder, record(1, "completed"), record(2), witnessed=False)
    table = apply(builder, record(2, "completed"), at=10)
    assert [entry.group for entry in table.entries] == [Group.DONE, Group.FRESH]
    assert builder.next_expiry == 40
    assert apply(builder, at=39.9) is table
    assert apply(builder, at=40).get("2").group is Group.DONE


def test_a_duration_needs_both_its_start_and_its_end_witnessed():
    builder = TableBuilder()
    apply(builder, record(1, "in_progress"), record(2), witnessed=False)
    apply(builder, record(2, "in_progress"), at=5)
    assert apply(builder, record(2, "in_progress", owner="alice"), at=8).get("2").since == 5
    table = apply(builder, record(1, "completed"), record(2, "completed"), at=12)
    assert [entry.took for entry in table.entries] == [None, 7]


def test_a_task_that_takes_over_an_id_inherits_no_times():
    builder = TableBuilder()
    apply(builder, record(1, "in_progress"))
    entry = apply(builder, record(1, "in_progress", subject="New"), at=9, displaces=True).get("1")
    assert (entry.since, entry.witnessed) == (9, False)


ids = st.sampled_from(["1", "2", "3", "10", "11"])
fields = st.fixed_dictionaries(
    {
        "status": st.sampled_from(["pending", "in_progress", "completed"]),
        "blockedBy": st.lists(ids, max_size=3),
        "metadata": st.sampled_from([{}, {}, {"_internal": True}]),
    }
)
steps = st.tuples(st.sampled_from([0, 10, 30]), st.dictionaries(ids, st.none() | fields))


def expected_rows(tasks, completed_at, now):
    unfinished = {key for key, task in tasks.items() if task["status"] != "completed"}
    for key in sorted(tasks, key=int):
        blockers = tuple(sorted(unfinished.intersection(tasks[key]["blockedBy"]), key=int))
        if key not in unfinished:
            group = Group.FRESH if now - completed_at[key] < FRESH_SECONDS else Group.DONE
        elif tasks[key]["status"] == "in_progress":
            group = Group.RUNNING
        else:
            group = Group.BLOCKED if blockers else Group.READY
        if not tasks[key]["metadata"]:
            yield tasks[key], group, blockers


@given(st.lists(steps, min_size=1, max_size=8))
def test_a_board_built_change_by_change_equals_one_worked_out_from_scratch(steps):
    builder, tasks, completed_at, now = TableBuilder(), {}, {}, 0
    for pause, edits in steps:
        now += pause
        seen = {key: record(key, **edit) for key, edit in edits.items() if edit}
        gone = [key for key in edits if key in tasks and key not in seen]
        for key in seen:
            if tasks.get(key, {}).get("status") != "completed":
                completed_at[key] = now
        tasks = {key: task for key, task in (tasks | seen).items() if key not in gone}
        table = apply(builder, *seen.values(), gone=gone, at=now)

        rows = list(expected_rows(tasks, completed_at, now))
        assert [(e.task.to_dict(), e.group, e.open_blockers) for e in table.entries] == rows
        for group in Group:
            assert list(table.groups[group]) == [e for e in table.entries if e.group is group]
        assert table.complete == ({row[0]["status"] for row in rows} == {"completed"})
        hidden = [task["status"] for task in tasks.values() if task["metadata"]]
        assert table.open_placeholders == len(hidden) - hidden.count("completed")
