"""What Windows and network disks answer, played by stand-ins."""

import errno
import os
from types import SimpleNamespace
from unittest.mock import DEFAULT, patch

import pytest

from taskpanel.errors import LockBusy, TaskpanelError
from taskpanel.ledger.batch import reset_list
from taskpanel.ledger.lock import try_locks
from taskpanel.ledger.writer import LedgerWriter
from taskpanel.system import files
from tests.support.ledgers import on_disk, put
from tests.support.locks import hold, litter
from tests.support.platforms import not_on_windows

DENIED = PermissionError(errno.EACCES, "Access is denied")


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))


@pytest.mark.parametrize("call", ["mkdir", "rmdir", "replace", "open"])
def test_on_windows_a_passing_denial_does_not_fail_a_write(windows, folder, call):
    put(folder, 1)
    answers = iter([DENIED, DENIED])

    def deny_twice(*_, **__):
        if error := next(answers, None):
            raise error
        return DEFAULT

    with patch.object(os, call, side_effect=deny_twice, wraps=getattr(os, call)):
        LedgerWriter(folder).update("1", owner="alice")
    assert list(answers) == []
    assert (on_disk(folder)["1"]["owner"], litter(folder)) == ("alice", [])


def test_on_windows_a_lasting_denial_is_named(windows, folder):
    put(folder, 1)
    with (
        patch.object(os, "mkdir", side_effect=DENIED),
        pytest.raises(TaskpanelError, match="Access is denied"),
    ):
        LedgerWriter(folder).update("1", owner="alice")


def test_on_windows_a_list_is_reset_though_stat_and_fstat_differ(windows, folder):
    put(folder, 1, "completed")
    fstat = os.fstat

    def with_another_ctime(descriptor):
        status = fstat(descriptor)
        fields = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}
        return SimpleNamespace(**fields | {"st_ctime_ns": status.st_ctime_ns + 1})

    with patch.object(os, "fstat", with_another_ctime):
        assert reset_list(folder, lambda _: None)
    assert on_disk(folder) == {}


@not_on_windows("flock")
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOTSUP, errno.ENOLCK])
def test_a_stale_lock_is_broken_on_a_disk_with_no_flock(folder, code):
    hold(put(folder, 1), age=3600)
    with patch("fcntl.flock", side_effect=OSError(code, os.strerror(code))):
        LedgerWriter(folder).update("1", owner="alice")
    assert (on_disk(folder)["1"]["owner"], litter(folder)) == ("alice", [])


@not_on_windows("flock")
@pytest.mark.parametrize("code", [errno.EAGAIN, errno.EACCES])
def test_a_stale_lock_that_another_writer_is_breaking_is_busy(folder, code):
    path = put(folder, 1)
    hold(path, age=3600)
    with (
        patch("fcntl.flock", side_effect=OSError(code, os.strerror(code))),
        pytest.raises(LockBusy),
        try_locks(path),
    ):
        pass
    assert litter(folder) == ["1.json.lock"]
