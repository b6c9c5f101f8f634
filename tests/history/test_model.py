"""Random sequences of everything that feeds history, against a plain model of the list."""

import os
import random

import pytest

from taskpanel.cli.history import run_record
from taskpanel.cli.report import branches_in
from taskpanel.history import cache, database
from taskpanel.history.archive import History
from taskpanel.history.importing import catch_up
from taskpanel.history.model import Observation
from taskpanel.history.selection import Filters, selected
from taskpanel.ledger.reader import LedgerReader
from taskpanel.operations.edits.editor import editor_outside_panel
from taskpanel.settings.model import Settings
from taskpanel.tasks.source import ListRef, TaskReading
from tests.support.agent_files import append
from tests.support.archives import origin
from tests.support.conversations import Conversation
from tests.support.ledgers import put

NEXT_STATUS = {"pending": "in_progress", "in_progress": "completed"}


class World:
    """One list with an agent, a person who uses our editor, two panels and imports.

    Time is the test's own, also for the files. `CLI` and `TaskList` both call the same editor.
    """

    def __init__(self, root, seed, clock, monkeypatch):
        self.random, self.clock, self.log = random.Random(seed), clock, []
        self.talk = Conversation(root, root, 1000.0)
        self.folder = root / "tasks" / self.random.choice(["named", self.talk.session])
        self.settings = Settings(config_dir=str(root))
        self.history = History(root / "history", clock)
        self.editor = editor_outside_panel(
            ListRef(self.folder.name, self.folder), Settings(), self.history
        )
        self.tasks, self.ended, self.highest, self.panels, self.times = {}, {}, 0, {}, {}
        self.folder.mkdir(parents=True)
        self.wait(0)
        # Another list that could have held the tasks makes an import guess.
        self.has_decoy = self.random.random() < 0.5
        if self.has_decoy:
            decoy = append(root / "tasks" / "decoy" / ".highwatermark", b"99").parent
            os.utime(append(decoy / ".lock", b""), (1, 1))
        monkeypatch.setattr("time.time", clock.wall)
        monkeypatch.setattr("taskpanel.operations.edits.recording._changed_at", self.time_of)
        monkeypatch.setattr("taskpanel.ledger.reader.TaskReading", self.reading)
        monkeypatch.setattr("taskpanel.ledger.writer.TaskReading", self.reading)

    def time_of(self, path):
        """A file's time is the moment at which we first meet that version of it."""
        with open(path, "rb") as file:
            version = os.fstat(file.fileno()).st_ino, file.read()
        if self.times.get(str(path), (None,))[0] != version:
            self.times[str(path)] = version, self.clock.wall()
        return self.times[str(path)][1]

    def reading(self, task, *_):
        at = self.time_of(self.folder / f"{task.id}.json")
        return TaskReading(task, at, at)

    def wait(self, seconds):
        self.talk.at = self.clock.epoch = round(self.talk.at + seconds, 3)

    def step(self):
        self.wait(self.random.choice([0.1, 0.1, 1, 4, 6, 60]))
        actions = [self.agent_creates, self.person_creates, self.agent_lists, self.imports]
        actions += [self.agent_works, self.agent_works, self.person_works, self.toggle_panel] * 2
        actions += [self.person_deletes, self.agent_deletes, self.reset, self.reset, self.renames]
        actions += [self.new_session]
        action = self.random.choice(actions)
        self.log.append((self.clock.wall(), action.__name__, action()))
        self.look()

    def look(self):
        self.wait(0.03)
        for name, (reader, known) in self.panels.items():
            changes, now = reader.read(reader.names(), force=True), self.clock.wall() + name / 1e3
            seen = [each for each in changes.seen if known.get(each.task.id) != each]
            gone = [known.pop(task_id) for task_id in changes.gone]
            known.update((each.task.id, each) for each in seen)
            self.history.record(
                origin(self.folder), [Observation(now, now, seen, gone, witnessed=True)]
            )

    def toggle_panel(self):
        if self.panels.pop(name := self.random.choice([0, 0, 1]), None):
            return "closed"
        reader, now = LedgerReader(self.folder), self.clock.wall()
        seen = reader.read_all().seen
        self.panels[name] = reader, {each.task.id: each for each in seen}
        self.history.record(origin(self.folder), [Observation(now, now, seen, whole=True)])
        return "opened"

    def new_session(self):
        """A named list outlives its sessions, and a new agent begins by reading it."""
        if self.folder.name == "named":
            self.talk = Conversation(
                self.talk.config, self.talk.cwd, self.talk.at, f"s{len(self.log)}"
            )
            self.agent_lists()

    def imports(self):
        assert catch_up(self.history, self.settings)

    def pick(self):
        open_ids = [key for key, (_, status) in self.tasks.items() if status != "completed"]
        return self.random.choice(open_ids) if open_ids else None

    def write(self, task_id, subject, status):
        self.tasks[task_id] = subject, status
        self.time_of(put(self.folder, task_id, status, subject=subject))

    def stamp_folder(self):
        """The agent's marks, by which an import can find a named list."""
        lock = self.folder / ".lock"
        lock.touch()
        self.first_use = getattr(self, "first_use", self.clock.wall())
        os.utime(lock, (self.first_use, self.first_use))
        for path in self.folder.glob("*.json"):
            os.utime(path, (self.time_of(path),) * 2)
        os.utime(self.folder, (self.clock.wall(),) * 2)

    def agent_creates(self):
        self.highest += 1
        self.write(task_id := str(self.highest), subject := f"Step {len(self.log)}", "pending")
        self.stamp_folder()
        self.talk.create(task_id, subject)
        return task_id

    def agent_reads_if_guessed(self):
        if self.has_decoy:
            self.agent_lists()

    def agent_works(self):
        self.agent_reads_if_guessed()
        if task_id := self.pick():
            subject, status = self.tasks[task_id]
            self.write(task_id, subject, NEXT_STATUS[status])
            self.stamp_folder()
            self.talk.update(task_id, NEXT_STATUS[status])
        return task_id

    def agent_lists(self):
        self.talk.listing(*((key, *task) for key, task in self.tasks.items()))

    def agent_deletes(self):
        self.agent_reads_if_guessed()
        if task_id := self.pick():
            self.remove([task_id], "deleted")
            self.talk.update(task_id, "deleted")
        return task_id

    def reset(self):
        if self.tasks and self.pick() is None:
            self.wait(5)
            self.remove(list(self.tasks), "completed")
            return True
        return False

    def remove(self, ids, ending):
        (self.folder / ".highwatermark").write_text(str(self.highest))
        os.utime(self.folder / ".highwatermark", (self.clock.wall(),) * 2)
        for task_id in ids:
            (self.folder / f"{task_id}.json").unlink()
            self.ended[self.tasks.pop(task_id)[0]] = ending
        self.stamp_folder()

    def person_creates(self):
        task = self.editor.create(f"Step {len(self.log)}").task
        self.tasks[task.id], self.highest = (task.subject, "pending"), int(task.id)
        self.stamp_folder()
        return task.id

    def person_works(self):
        if task_id := self.pick():
            subject, status = self.tasks[task_id]
            self.editor.update(task_id, status=NEXT_STATUS[status])
            self.tasks[task_id] = subject, NEXT_STATUS[status]
            self.stamp_folder()
        return task_id

    def renames(self):
        if task_id := self.pick():
            subject, status = f"Step {len(self.log)}", self.tasks[task_id][1]
            # Only its subject ties a task to a guessed list, so a person's rename can hide it.
            if by_agent := self.has_decoy or self.random.random() < 0.5:
                self.agent_reads_if_guessed()
                self.write(task_id, subject, status)
                self.talk.update(task_id, subject=subject)
            else:
                self.tasks[task_id] = (
                    self.editor.update(task_id, subject=subject).task.subject,
                    status,
                )
            self.stamp_folder()
            return task_id, by_agent
        return None

    def person_deletes(self):
        if task_id := self.pick():
            self.editor.delete(task_id)
            self.ended[self.tasks.pop(task_id)[0]] = "deleted"
            self.stamp_folder()
        return task_id


def records(history):
    return list(map(run_record, history.details(history.runs())))


def without_ids(history):
    return sorted(
        (each | {"id": 0} for each in records(history)), key=lambda each: each["firstSeen"]
    )


def check(world):
    for _ in range(30):
        world.step()
    # A list that is only planned is not shown, so work begins on it in the end.
    world.wait(1)
    world.agent_creates()
    world.imports()
    history = world.history
    found = [
        (each.task.subject, "deleted" if each.deleted else each.task.status, each.gone)
        for details in history.details(history.runs())
        for each in details.tasks
    ]
    expected = world.ended | dict(world.tasks.values())
    assert sorted(each[:2] for each in found) == sorted(expected.items()), world.log
    assert not [each for each in found if each[2] and each[1] in NEXT_STATUS], world.log
    with selected(history, Filters()) as work:
        reported = [each for branch in branches_in(work) for each in branch.tasks]
    done = sum(each.task.is_completed for each in reported)
    assert done == list(expected.values()).count("completed")

    before = records(history)
    with database.writing(history.path) as db:
        cache.drop(db)
    assert records(history) == before
    unnumbered = without_ids(history)
    shuffle_facts(history, world.random)
    assert without_ids(history) == unnumbered, world.log
    assert sorted(each["id"] for each in records(history)) == sorted(each["id"] for each in before)


def shuffle_facts(history, chance):
    """Stores the facts as if they had come in another order."""
    with database.writing(history.path) as db:
        rows = db.execute("SELECT * FROM facts").fetchall()
        chance.shuffle(rows)
        db.execute("DELETE FROM facts")
        for row in rows:
            db.execute(f"INSERT INTO facts VALUES (NULL{', ?' * len(row[1:])})", row[1:])
        cache.drop(db)


@pytest.mark.parametrize(
    "seed", [*range(24), *(pytest.param(n, marks=pytest.mark.soak) for n in range(24, 400))]
)
def test_history_agrees_with_the_list(tmp_path, clock, monkeypatch, seed):
    check(World(tmp_path, seed, clock, monkeypatch))
