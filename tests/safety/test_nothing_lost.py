"""Any sequence of writes, resets and restores, against a plain model."""

import tempfile
from functools import wraps
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from taskpanel.errors import Refused
from taskpanel.history.archive import History
from taskpanel.ledger.batch import create_all, reset_list
from taskpanel.ledger.changes import Edge
from taskpanel.ledger.writer import LedgerWriter
from taskpanel.tasks.plain import PlainTask
from tests.support.archives import in_history, record_whole_list, saver
from tests.support.ledgers import on_disk
from tests.support.locks import litter

picks = st.integers(0, 11)


def needs(attribute):
    """Skips a rule while the model has none of these.

    Hypothesis's own preconditions must be the same in each replay, but history's runs go by the
    real clock, so a restore may pick another.
    """

    def decorate(step):
        @wraps(step)
        def guarded(self, *arguments, **named):
            if getattr(self, attribute):
                step(self, *arguments, **named)

        return guarded

    return decorate


def essentials(record):
    return {key: record.get(key) for key in ("subject", "status", "owner")}


class Ledger(RuleBasedStateMachine):
    """The model is a dict of tasks and a set of (blocker, blocked) pairs."""

    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name, "work")
        self.history = History(Path(self.scratch.name, "history.sqlite3"))
        self.writer = LedgerWriter(self.folder)
        self.tasks, self.removed, self.edges, self.created = {}, {}, set(), 0

    def teardown(self):
        self.scratch.cleanup()

    def pick(self, number):
        return sorted(self.tasks)[number % len(self.tasks)]

    def blockers(self, key):
        return {blocker for blocker, blocked in self.edges if blocked == key}

    def remove(self, *keys):
        self.removed |= {key: self.tasks.pop(key) for key in keys}
        self.edges = {edge for edge in self.edges if set(edge).isdisjoint(keys)}
        record_whole_list(self.history, self.folder)

    @initialize()
    def start_with_a_dependency(self):
        self.create([])
        self.create([0])

    @rule(blockers=st.lists(picks, max_size=2))
    def create(self, blockers):
        blockers = [self.pick(number) for number in blockers if self.tasks]
        self.created += 1
        task = self.writer.create(f"Number {self.created}", blocked_by=blockers)
        assert task.id == str(self.created)
        self.tasks[task.id] = {"subject": task.subject, "status": "pending", "owner": None}
        self.edges |= {(blocker, task.id) for blocker in blockers}

    @rule(
        number=picks,
        field=st.sampled_from(
            [{"status": "pending"}, {"status": "completed"}, {"owner": "bob"}, {"subject": "Other"}]
        ),
    )
    @needs("tasks")
    def update(self, number, field):
        self.writer.update(self.pick(number), **field)
        self.tasks[self.pick(number)] |= field

    @rule(first=picks, second=picks)
    @needs("tasks")
    def link(self, first, second):
        blocker, blocked = self.pick(first), self.pick(second)
        upstream, frontier = set(), {blocker}
        while frontier:
            upstream |= frontier
            frontier = {other for key in frontier for other in self.blockers(key)} - upstream
        if blocked in upstream:
            with pytest.raises(Refused, match="cycle"):
                self.writer.update(blocker, add_blocks=[blocked])
        else:
            self.writer.update(blocker, add_blocks=[blocked])
            self.edges.add((blocker, blocked))

    @rule(number=picks)
    @needs("edges")
    def unlink(self, number):
        blocker, blocked = sorted(self.edges)[number % len(self.edges)]
        self.writer.update(blocked, remove_blocked_by=[blocker])
        self.edges.remove((blocker, blocked))

    @rule(blockers=st.lists(picks, max_size=2))
    def create_two_at_once(self, blockers):
        blockers = [self.pick(number) for number in blockers if self.tasks]
        drafts = [PlainTask(f"({n})", f"Number {self.created + n}") for n in (1, 2)]
        edges = [Edge("(1)", "(2)"), *(Edge(blocker, "(1)") for blocker in blockers)]
        first, second = create_all(self.folder, drafts, edges)
        for task in first, second:
            self.created += 1
            assert task.id == str(self.created)
            self.tasks[task.id] = {"subject": task.subject, "status": "pending", "owner": None}
        self.edges |= {(first.id, second.id), *((blocker, first.id) for blocker in blockers)}

    @rule(number=picks)
    @needs("tasks")
    def claim(self, number):
        key = self.pick(number)
        task = self.tasks[key]
        is_free = all(self.tasks[other]["status"] == "completed" for other in self.blockers(key))
        if is_free and task["status"] == "pending" and task["owner"] in (None, "alice"):
            self.writer.claim(key, "alice")
            task |= {"status": "in_progress", "owner": "alice"}
        else:
            with pytest.raises(Refused):
                self.writer.claim(key, "alice")

    @rule(number=picks)
    @needs("tasks")
    def delete(self, number):
        self.writer.delete(self.pick(number), saver(self.history, self.folder))
        self.remove(self.pick(number))

    @rule(finish_first=st.booleans())
    @needs("tasks")
    def reset(self, finish_first):
        for number in range(len(self.tasks) * finish_first):
            self.update(number, {"status": "completed"})
        is_complete = all(task["status"] == "completed" for task in self.tasks.values())
        assert reset_list(self.folder, saver(self.history, self.folder)) == is_complete
        if is_complete:
            self.remove(*self.tasks)

    @rule(number=picks)
    @needs("removed")
    def restore(self, number):
        runs = self.history.runs()
        run = runs[number % len(runs)]
        saved = {each.task.id: each.task for each in self.history.tasks(run.id)}
        missing = saved.keys() - self.tasks.keys()
        outcome = self.history.restore(run.id)
        assert set(outcome.restored) == missing
        for key in missing:
            task = saved[key]
            self.tasks[key] = essentials(task.to_dict())
            del self.removed[key]
            pairs = [(key, other) for other in task.blocks]
            pairs += [(other, key) for other in task.blocked_by]
            self.edges |= {pair for pair in pairs if set(pair) <= saved.keys() - outcome.taken}

    @invariant()
    def the_disk_holds_the_models_tasks_and_both_ends_of_its_dependencies(self):
        files = on_disk(self.folder)
        assert {key: essentials(record) for key, record in files.items()} == self.tasks
        assert {(key, other) for key in files for other in files[key]["blocks"]} == self.edges
        assert {(other, key) for key in files for other in files[key]["blockedBy"]} == self.edges
        assert litter(self.folder) == []

    @invariant()
    def every_removed_task_is_in_history_as_it_last_was(self):
        saved = in_history(self.history)
        assert {key: essentials(saved[key]) for key in self.removed} == self.removed


@pytest.mark.parametrize("sequences", [25, pytest.param(500, marks=pytest.mark.soak)])
def test_no_task_is_lost_no_id_is_reused_and_dependencies_agree(sequences):
    run_state_machine_as_test(
        Ledger, settings=settings(max_examples=sequences, stateful_step_count=30)
    )
    print(f"\n{sequences} sequences of up to 30 operations agreed with the model")
