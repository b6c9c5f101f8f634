import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.kernel_counts import inotify_watches
from tests.support.ledgers import put
from tests.support.waiting import wait_until

# Its poll is off, so only the kernel's word of the overflow can bring the true list.
SUBSCRIBER = """
import sys
from taskpanel import TaskList, api

api._store.timing = api.UNGATHERED._replace(poll=3600)
tasks = TaskList(folder=sys.argv[1])
stop = tasks.subscribe(lambda snapshot: print(*(task.id for task in snapshot.tasks), flush=True))
sys.stdin.read()
stop()
"""


@pytest.mark.soak
@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_a_stopped_process_whose_queue_overflows_ends_with_the_true_list(folder, tmp_path, figures):
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    output = tmp_path / "output"

    def wait_for_ids(ids):
        wait_until(lambda: output.read_text().splitlines()[-1:] == [ids])

    put(folder, 1)
    command = [sys.executable, "-c", SUBSCRIBER, folder]
    with (
        output.open("w") as file,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=file, stderr=file) as process,
    ):
        wait_for_ids("1")
        wait_until(lambda: inotify_watches(process.pid) == 2)
        process.send_signal(signal.SIGSTOP)
        try:
            wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
            for _ in range(limit):
                (folder / "noise").touch()
                os.unlink(folder / "noise")
            (folder / "1.json").unlink()
            put(folder, 2)
        finally:
            process.send_signal(signal.SIGCONT)
        wait_for_ids("2")
        put(folder, 3)
        wait_for_ids("2 3")
    assert "overflowed" in output.read_text()
    figures(f"{2 * limit:,} events into a queue of {limit:,}: true list, and still watching")
