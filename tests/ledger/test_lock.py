import pytest

from taskpanel.errors import LockBusy, TaskpanelError
from taskpanel.ledger import lock
from taskpanel.ledger.lock import try_locks, wait_for_locks
from tests.support.children import run_together
from tests.support.locks import hold, litter


@pytest.fixture
def target(tmp_path):
    return tmp_path / "1.json"


def test_a_lock_is_an_empty_folder_that_goes_even_after_an_error(target, tmp_path):
    with pytest.raises(ZeroDivisionError), try_locks(target, target):
        assert list((tmp_path / "1.json.lock").iterdir()) == []
        raise ZeroDivisionError
    assert litter(tmp_path) == []


def test_a_lock_is_stale_after_ten_seconds_and_not_before(target, tmp_path):
    hold(target, age=5)
    with pytest.raises(LockBusy), try_locks(target):
        pass
    hold(target, age=10.1)
    with try_locks(target):
        pass
    assert litter(tmp_path) == []


def test_no_lock_is_held_while_waiting_for_another(target, tmp_path, monkeypatch):
    busy = hold(tmp_path / "2.json")
    held_in_pauses = []

    def pause(_seconds):
        held_in_pauses.append(litter(tmp_path))
        if len(held_in_pauses) == 3:
            busy.rmdir()

    monkeypatch.setattr(lock.time, "sleep", pause)
    with wait_for_locks(target, tmp_path / "2.json"):
        assert litter(tmp_path) == ["1.json.lock", "2.json.lock"]
    assert held_in_pauses == [["2.json.lock"]] * 3


def test_a_lock_that_was_taken_over_vetoes_the_write_and_stays_with_its_new_holder(target):
    with try_locks(target) as check:
        check()
        theirs = hold(target, age=-1)
        with pytest.raises(LockBusy, match="taken over"):
            check()
    assert theirs.is_dir()


def test_a_plain_file_in_a_locks_place_is_named_and_left(target, tmp_path):
    (tmp_path / "1.json.lock").touch()
    with pytest.raises(TaskpanelError, match="is a file, which blocks"), try_locks(target):
        pass
    assert litter(tmp_path) == ["1.json.lock"]


def test_processes_that_find_the_same_stale_lock_do_not_both_get_it(tmp_path):
    for name in range(200):
        hold(tmp_path / str(name), age=3600)
    code = """
        import os
        from contextlib import ExitStack, suppress
        from taskpanel.system.files import modified_at
        from taskpanel.ledger.lock import try_locks
        result, held, left_at = [], ExitStack(), modified_at(folder) - 60
        for name in range(200):
            while modified_at(folder / f"{name}.lock") < left_at:
                with suppress(LockBusy):
                    held.enter_context(try_locks(folder / str(name)))
                    result.append(name)
        print(json.dumps(result), flush=True)
        os._exit(0)
    """
    won = run_together(code, tmp_path, 3)
    assert sorted(name for names in won for name in names) == list(range(200))
