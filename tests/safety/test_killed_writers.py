import shutil
import time
from pathlib import Path

import pytest

from taskpanel.ledger.batch import reset_list
from taskpanel.ledger.lock import WAIT_SECONDS
from taskpanel.ledger.writer import LedgerWriter
from tests.support.archives import in_history, record_whole_list
from tests.support.children import run_together
from tests.support.killing import WRITES, history_in
from tests.support.ledgers import on_disk, put
from tests.support.locks import hold, litter
from tests.support.platforms import not_on_windows


def kill_everywhere(name, ref):
    """The tasks before the write, and the places that it left behind."""
    folder, status = ref / "work", "completed" if name == "reset" else "pending"
    put(folder, 1, status, blocks=["2"])
    put(folder, 2, status, blockedBy=["1"], blocks=["3"])
    put(folder, 3, status, blockedBy=["2"])
    before = on_disk(folder)
    if name == "restore":
        record_whole_list(history_in(ref), folder)
        shutil.rmtree(folder)
    code = f"""
        from tests.support.killing import kill_at_every_step
        result = kill_at_every_step({name!r}, folder)
    """
    [copies] = run_together(code, ref)
    return before, [Path(copy) for copy in copies]


@pytest.mark.parametrize("name", WRITES)
@not_on_windows("fork")
def test_a_write_killed_at_any_step_loses_nothing_tears_nothing_and_blocks_nobody(tmp_path, name):
    before, places = kill_everywhere(name, tmp_path / "ref")
    after = on_disk(places[-1] / "work")
    assert after != on_disk(places[0] / "work")
    assert any(litter(ref / "work") for ref in places)
    for ref in places:
        folder = ref / "work"
        files, saved = on_disk(folder), in_history(history_in(ref))
        for key, task in files.items():
            assert task in (before.get(key), after.get(key)), ref.name
            assert {*task["blocks"], *task["blockedBy"]} <= {*before, *files}, ref.name
        for key in before.keys() - files.keys():
            assert saved.get(key) == before[key], ref.name

        for lock in folder.glob("?*.lock"):
            hold(lock.with_name(lock.name.removesuffix(".lock")), age=11)
        writer = LedgerWriter(folder)
        new = writer.create("Next", blocked_by=list(files))
        # A restore that had not yet begun has reserved no ids.
        assert new.id not in (files if name == "restore" and not files else {*before, *files})
        for key in (*files, new.id):
            writer.update(key, status="completed")
        assert reset_list(folder, lambda _: None), ref.name
    print(f"\n{name}: killed at each of {len(places) - 1} steps")


@pytest.mark.soak
@not_on_windows("fork")
def test_the_next_writer_outwaits_the_locks_of_a_killed_one(tmp_path):
    code = """
        import os
        from taskpanel.ledger.lock import try_locks
        with try_locks(folder / ".lock"):
            print("null", flush=True)
            os.kill(os.getpid(), 9)
    """
    run_together(code, tmp_path)
    assert litter(tmp_path) == [".lock.lock"]
    began = time.monotonic()
    assert LedgerWriter(tmp_path).create("Next").id == "1"
    print(f"\ngot through after {time.monotonic() - began:.1f} s of {WAIT_SECONDS:g} s allowed")
