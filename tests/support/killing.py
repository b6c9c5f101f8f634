"""Kills one write at each of its steps in turn. It forks, so it needs a process of its own."""

import itertools
import os
import shutil
import signal
import sys
import traceback

from taskpanel.history.archive import History
from taskpanel.ledger.batch import create_all, reset_list
from taskpanel.ledger.writer import LedgerWriter
from taskpanel.tasks.plain import PlainTask
from tests.support.archives import saver

# A step is a call into C that can change a file. A file object writes when its `with` ends.
_STEPS = {"open", "write", "mkdir", "rmdir", "rename", "unlink", "chmod", "execute", "executemany"}
_STEPS_BY_FULL_NAME = {"replace", "BufferedWriter.__exit__"}


def history_in(place):
    return History(place / "history.sqlite3")


WRITES = {
    "create": lambda folder, _: LedgerWriter(folder).create("New"),
    "create with edges": lambda folder, _: LedgerWriter(folder).create(
        "New", blocked_by=["1"], blocks=["3"]
    ),
    "update": lambda folder, _: LedgerWriter(folder).update("3", owner="bob", add_blocked_by=["1"]),
    "claim": lambda folder, _: LedgerWriter(folder).claim("1", "alice"),
    "delete": lambda folder, history: LedgerWriter(folder).delete("3", saver(history, folder)),
    "unlink": lambda folder, _: LedgerWriter(folder).update("3", remove_blocked_by=["2"]),
    "import": lambda folder, _: create_all(
        folder, [PlainTask("(a)", "A"), PlainTask("(b)", "B")], []
    ),
    "reset": lambda folder, history: reset_list(folder, saver(history, folder)),
    "restore": lambda _, history: history.restore(1),
}


def _die_before(step):
    steps = itertools.count()

    def profile(_frame, event, function):
        is_step = event == "c_call" and (
            function.__name__ in _STEPS or function.__qualname__ in _STEPS_BY_FULL_NAME
        )
        if is_step and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(profile)


def kill_at_every_step(name, place, stride=1):
    """Try the write in `place`, afresh for each step, and return the copies of what it left.

    The last copy is from the run that reached its end.
    """
    start = shutil.copytree(place, place.with_name("start"))
    copies = []
    while True:
        step = len(copies) * stride
        if (child := os.fork()) == 0:
            try:
                _die_before(step)
                WRITES[name](place / "work", history_in(place))
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code in (0, -signal.SIGKILL)
        copies.append(str(place.rename(place.with_name(f"step-{step}"))))
        if code == 0:
            return copies
        shutil.copytree(start, place)
