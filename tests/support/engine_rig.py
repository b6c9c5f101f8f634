"""The store's engine on a fake clock, with a watcher and a job queue that the test controls."""

from concurrent.futures import Future

from taskpanel.agents.model import KnownList
from taskpanel.ledger.reader import LedgerReader
from taskpanel.store.engine import Engine, WatchedList
from taskpanel.store.feed import Runtime, Timing
from taskpanel.tasks.source import ListRef
from tests.support.ledgers import put
from tests.support.todos import todos_in
from tests.support.waiting import FakeClock


class FakeWatcher:
    def __init__(self):
        self.error = None
        self.checks = 0

    def new_watch(self, changed, request_rescan):
        self.changed, self.request_rescan = changed, request_rescan
        return self

    def watch(self, folders, held_files=()):
        self.checks += 1

    def close(self):
        pass


class Rig:
    """Steps the engine only when its real thread would: on a wake-up or at its deadline."""

    def __init__(self, ref, policy=None, clock=None, **timing):
        self.ref = ref if isinstance(ref, ListRef) else ListRef(ref.name, ref)
        self.folder, self.policy = self.ref.path, policy
        self.clock = clock or FakeClock()
        self.watcher = FakeWatcher()
        self.published = []
        self.jobs = []
        self.runs_jobs = True
        self.steps = 0
        self.hold = None
        self.evidence = {}
        self._woken = True
        source = LedgerReader(self.folder) if self.ref.is_writable else todos_in(self.folder)
        self._wanted = WatchedList(KnownList(self.ref), lambda: source, lambda *_: self.evidence)
        runtime = Runtime(self.clock, Timing(**timing), self.watcher, self, self.wake)
        self.engine = Engine(self._wanted, runtime)
        self.settle()

    @property
    def snapshot(self):
        return self.engine.snapshot

    @property
    def phase(self):
        return self.snapshot.reset.phase

    @property
    def statuses(self):
        return {task.id: task.status for task in self.snapshot.tasks}

    def wake(self):
        self._woken = True

    def put(self, task_id, status="pending", **fields):
        self.notify(put(self.folder, task_id, status, **fields).name)

    def write(self, name, text):
        (self.folder / name).write_text(text)
        self.notify(name)

    def remove(self, *task_ids):
        for task_id in task_ids:
            (self.folder / f"{task_id}.json").unlink()
            self.watcher.changed(f"{task_id}.json", False)
        self.settle()

    def notify(self, name):
        self.watcher.changed(name, True)
        self.settle()

    def toggle_keep(self):
        self.engine.toggle_keep()
        self.wake()
        self.settle()

    def step(self):
        self._woken = False
        self.steps += 1
        self.engine.step(self._wanted._replace(policy=self.policy, hold=self.hold))
        snapshot = self.engine.snapshot
        if not self.published or snapshot is not self.published[-1]:
            self.published.append(snapshot)

    def settle(self):
        for _ in range(1000):
            if self._woken or self.engine.deadline <= self.clock.now():
                self.step()
            elif self.jobs and self.runs_jobs:
                self.run_job()
            else:
                return
        raise AssertionError("the engine never rests")

    def advance(self, seconds):
        end = self.clock.now() + seconds
        self.settle()
        while self.clock.now() < end:
            self.clock.elapsed = min(self.engine.deadline, end)
            self.settle()

    def run_job(self):
        work, job = self.jobs.pop(0)
        before = set(self.folder.glob("*.json"))
        try:
            job.set_result(work())
        except Exception as error:
            job.set_exception(error)
        for path in before - set(self.folder.glob("*.json")):
            self.watcher.changed(path.name, False)
        self.wake()

    def submit(self, work):
        self.jobs.append((work, Future()))
        return self.jobs[-1][1]


def reset_as_the_agent(folder):
    paths = list(folder.glob("*.json"))
    (folder / ".highwatermark").write_text(str(max(int(path.stem) for path in paths)))
    for path in paths:
        path.unlink()
    return [path.name for path in paths]
