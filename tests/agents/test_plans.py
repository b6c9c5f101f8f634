from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from taskpanel.agents.transcripts.plans import MAX_STEPS, Plan, PlanSource, current_run, step
from taskpanel.tasks.table import Group, TableBuilder


class Scripted(PlanSource):
    def __init__(self):
        super().__init__(Path("plan"))
        self.builder, self.plans = TableBuilder(), []

    def new_plans(self):
        return self.plans

    def after(self, *plans):
        self.plans = plans
        return self.builder.apply(self.read(self.names()), now=0, wall=1e6, witnessed=False)


def plan(at, **statuses):
    return Plan([step(subject, status) for subject, status in statuses.items()], at)


def rows(table):
    return [(entry.task.id, entry.task.subject, entry.since) for entry in table.entries]


def test_a_step_keeps_its_id_and_age_as_others_come_go_and_move():
    source = Scripted()
    source.after(plan(10, read="completed", fix="in_progress", ship="pending"))
    table = source.after(plan(20, ship="pending", test="pending", fix="in_progress"))
    assert rows(table) == [("3", "ship", 10), ("4", "test", 20), ("2", "fix", 10)]
    assert table.get("2").witnessed


def test_a_plan_after_a_finished_one_starts_from_1_though_they_share_a_title():
    source = Scripted()
    source.after(plan(10, fix="completed", test="completed"))
    assert rows(source.after(plan(20, test="pending"))) == [("1", "test", 20)]


def test_a_status_that_we_lack_is_neither_done_nor_open():
    source = Scripted()
    table = source.after(plan(1, fix="completed", drop="Cancelled"))
    assert (table.done, table.total, table.complete) == (1, 1, True)
    assert [each.task.other_status for each in table.groups[Group.ASIDE]] == ["cancelled"]
    table = source.after(plan(2, fix="completed", drop="blocked"))
    assert (table.done, table.total, table.complete) == (1, 1, False)
    assert not table.groups[Group.READY]


def test_a_plan_past_the_limit_is_refused_and_the_last_one_stays():
    source = Scripted()
    table = source.after(plan(1, fix="pending"), Plan([step("x", "pending")] * (MAX_STEPS + 1), 2))
    assert (table.total, "10,000" in source.problems["plan"]) == (1, True)


STEPS = st.builds(step, st.sampled_from("abcd"), st.sampled_from(["pending", "completed", "odd"]))


@given(st.lists(st.lists(STEPS, max_size=4), min_size=1, max_size=6))
def test_a_reader_that_comes_late_gives_the_ids_and_ages_of_one_that_saw_it_all(steps):
    plans = [Plan(each, at) for at, each in enumerate(steps)]
    watching = Scripted()
    for each in plans:
        table = watching.after(each)
    assert rows(table) == rows(Scripted().after(*current_run(reversed(plans))))
    assert [entry.task.subject for entry in table.entries] == [s.subject for s in steps[-1]]
