"""Other writers at the instant of our reset."""

import random
import time
from collections import Counter
from contextlib import suppress

import pytest

from taskpanel.errors import LockBusy, Refused
from taskpanel.history.archive import History
from taskpanel.ledger.batch import reset_list
from tests.support.archives import in_history, saver
from tests.support.children import run_together
from tests.support.ledgers import on_disk, put
from tests.support.locks import litter
from tests.support.node import node_peer


def race(folder, history, nodes, chance):
    """One round. Returns how far the reset got."""
    for task_id in range(1, 9):
        put(folder, task_id, "completed")
    (folder / ".lock").touch()
    before, save = on_disk(folder), saver(history, folder)
    orders = [("create", folder, "New"), ("reopen", folder, chance.choice(sorted(before)))]
    racers = chance.sample(list(zip(nodes, orders, strict=True)), chance.randint(1, 2))

    def save_and_start_the_race(readings):
        save(readings)
        for node, order in racers:
            node.send("after", chance.uniform(0, 6), *order)
        time.sleep(chance.uniform(0, 0.002))

    with suppress(LockBusy, Refused):
        reset_list(folder, save_and_start_the_race)
    answers = {order: node.answer() for node, order in racers}

    files = on_disk(folder)
    for (command, _, argument), answer in answers.items():
        if command == "create":
            assert (answer, files["9"]["subject"]) == ("9", "New")
        elif answer == "ENOENT":
            assert argument not in files
        else:
            assert files[answer]["status"] == "pending"
    [run] = history.runs(1)
    assert run.origin.path == folder
    assert {each.task.id: each.task.to_dict() for each in history.tasks(run.id)} == before
    assert litter(folder) == []
    left = len(before.keys() & files.keys())
    return {0: "cleared", len(before): "called off"}.get(left, "stopped partway")


@pytest.mark.parametrize("rounds", [48, pytest.param(1000, marks=pytest.mark.soak)])
def test_a_task_that_node_creates_or_reopens_during_a_reset_is_never_lost(tmp_path, rounds):
    chance, history = random.Random(1), History()
    with node_peer() as creator, node_peer() as reopener:
        nodes = (creator, reopener)
        outcomes = Counter(race(tmp_path / str(n), history, nodes, chance) for n in range(rounds))
    print(f"\n{rounds} rounds, none lost; the reset was {dict(outcomes)}")
    if rounds >= 1000:
        assert len(outcomes) == 3, "the writers did not really meet the reset"


def test_panels_that_reset_at_the_same_instant_all_succeed_and_record_one_run(folder):
    for task_id in range(1, 101):
        put(folder, task_id, "completed")
    before = on_disk(folder)
    code = """
        from tests.support.archives import saver
        result = None
        while result is None:
            try:
                result = reset_list(folder, saver(History(), folder))
            except LockBusy:
                pass
    """
    assert run_together(code, folder, 3) == [True] * 3
    assert (on_disk(folder), litter(folder)) == ({}, [])
    assert (len(History().runs()), in_history(History())) == (1, before)
