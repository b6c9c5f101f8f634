"""The public Python API: one task list, and the running agents. The top package exports it.

All subscriptions share one store. Listeners are called off its thread, so that a slow one holds up
nobody else.
"""

import builtins
import logging
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from taskpanel.agents.lists.choice import Request
from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.lists.requests import folder_ref
from taskpanel.agents.model import AgentProgress, KnownList, State
from taskpanel.errors import TaskpanelError
from taskpanel.history.archive import history_for, last_statuses
from taskpanel.ledger.finding import config_folder, exact_ledger
from taskpanel.ledger.reader import LedgerReader, read_entry, read_once
from taskpanel.operations.edits.editor import ListEditor, editor_outside_panel
from taskpanel.settings.loading import load_settings
from taskpanel.settings.model import Settings
from taskpanel.shapes import agent_record
from taskpanel.store.engine import WatchedList
from taskpanel.store.feed import UNGATHERED
from taskpanel.store.follower import Follower
from taskpanel.store.store import Store, Subscriber
from taskpanel.store.view import ListSnapshot, View
from taskpanel.tasks.model import Task, model_of
from taskpanel.tasks.plain import Status
from taskpanel.tasks.source import ListRef, Problem
from taskpanel.tasks.table import Group, TaskTable

T = TypeVar("T")

_MOST_WAITING = 16
_THREAD_NAME = "taskpanel-listener"


@dataclass(frozen=True)
class Snapshot:
    """A list at one moment. Each listener has its own, so none can alter another's."""

    done: int = 0
    total: int = 0
    complete: bool = False
    """Whether there are tasks, all are completed, and no task file is unreadable."""
    problems: tuple[Problem, ...] = ()
    _table: TaskTable = field(default_factory=TaskTable, repr=False)

    @cached_property
    def tasks(self) -> tuple[Task, ...]:
        """The tasks in id order, without placeholders."""
        return tuple(model_of(entry.task) for entry in self._table.entries)

    def open_blockers(self, task_id: str) -> tuple[str, ...]:
        """Returns the ids of the unfinished tasks that block this one."""
        entry = self._table.get(task_id)
        return entry.open_blockers if entry else ()


def _ids(given: Iterable[str]) -> list[str]:
    # A lone "12" means task 12, not tasks 1 and 2.
    return [str(given)] if isinstance(given, str | int) else [str(each) for each in given]


class TaskList:
    """A task list, by its exact id or team name, or by its `folder`. It need not exist yet.

    Safe to use from many threads and processes beside the agent.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        config_dir: str | os.PathLike[str] | None = None,
        folder: str | os.PathLike[str] | None = None,
    ) -> None:
        if name is not None and folder is None:
            self._ref = exact_ledger(config_folder(config_dir), name)
        elif name is None and folder is not None:
            self._ref = folder_ref(folder)
        else:
            raise TypeError("give either a list's name or its folder")

    @property
    def folder(self) -> Path:
        return self._ref.path

    def create(
        self,
        subject: str,
        *,
        description: str = "",
        active_form: str | None = None,
        owner: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        blocked_by: Iterable[str] = (),
        blocks: Iterable[str] = (),
    ) -> Task:
        """Adds a pending task under the next id."""
        edit = self._editor().create(
            subject,
            description=description,
            active_form=active_form,
            owner=owner,
            metadata=metadata,
            blocked_by=_ids(blocked_by),
            blocks=_ids(blocks),
        )
        return model_of(edit.task)

    def get(self, task_id: str) -> Task:
        return model_of(read_entry(LedgerReader(self.folder), str(task_id))[0])

    def list(self, *, ready: bool = False) -> builtins.list[Task]:
        """Returns the tasks in id order, or with `ready` only the pending and unblocked ones."""
        table, _ = read_once(LedgerReader(self.folder))
        entries = table.groups[Group.READY] if ready else table.entries
        return [model_of(entry.task) for entry in entries]

    def update(
        self,
        task_id: str,
        *,
        subject: str | None = None,
        description: str | None = None,
        active_form: str | None = None,
        status: Status | None = None,
        owner: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        add_blocked_by: Iterable[str] = (),
        add_blocks: Iterable[str] = (),
        remove_blocked_by: Iterable[str] = (),
        remove_blocks: Iterable[str] = (),
    ) -> Task:
        """Changes the given fields of a task, and returns it.

        `owner=""` removes the owner, and a None in `metadata` removes its key.
        """
        edit = self._editor().update(
            str(task_id),
            subject=subject,
            description=description,
            active_form=active_form,
            status=status,
            owner=owner,
            metadata=metadata,
            add_blocked_by=_ids(add_blocked_by),
            add_blocks=_ids(add_blocks),
            remove_blocked_by=_ids(remove_blocked_by),
            remove_blocks=_ids(remove_blocks),
        )
        return model_of(edit.task)

    def claim(self, task_id: str | None = None, *, owner: str) -> Task:
        """Gives a task, or else the first that is ready, to `owner`, starts it and returns it."""
        return model_of(self._editor().claim(None if task_id is None else str(task_id), owner).task)

    def delete(self, task_id: str) -> Task:
        """Saves a task to history, deletes it, and takes it out of other tasks' dependencies."""
        editor = editor_outside_panel(self._ref, Settings(), history_for(load_settings()))
        return model_of(editor.delete(str(task_id)).task)

    def import_checklist(self, text: str, *, chain: bool = False) -> builtins.list[Task]:
        """Adds a task for each item of a Markdown list, or none on failure, and returns them.

        With `chain`, each blocks the next.
        """
        return list(map(model_of, self._editor().import_checklist(text, chain=chain).tasks))

    def carry_from(self, source: "TaskList") -> builtins.list[Task]:
        """Copies the unfinished tasks of `source` that have no copy here. Returns the copies."""
        if not isinstance(source, TaskList):
            raise TypeError("give the source as a TaskList")
        return list(map(model_of, self._editor().carry_from(source._ref).tasks))

    def subscribe(self, listener: Callable[[Snapshot], object]) -> Callable[[], None]:
        """Calls `listener` on a background thread, now and on each change.

        It returns a function that stops the calls. Subscribing only reads: it records no history
        and resets nothing.
        """
        mailbox = _Mailbox(listener)
        return _subscribe(_OneLedger(self._ref, mailbox), mailbox)

    def _editor(self) -> ListEditor:
        history = None
        # A mistake in the settings stops only a delete, which must be saved first.
        with suppress(TaskpanelError):
            history = history_for(load_settings())
        return editor_outside_panel(self._ref, Settings(), history)


@dataclass(frozen=True)
class SubagentInfo:
    id: str
    job: str
    since: datetime
    activity: str | None


@dataclass(frozen=True)
class Agent:
    """One agent at one moment. A field is None if its value is not known."""

    id: str
    kind: str
    name: str | None
    pid: int | None
    cwd: Path
    project: str
    branch: str | None
    state: State
    waiting_for: str | None
    since: datetime | None
    activity: str | None
    list: str
    done: int | None
    total: int | None
    subagents: tuple[SubagentInfo, ...]


def _public(progress: AgentProgress) -> Agent:
    agent = progress.agent
    fields = agent_record(progress) | {"cwd": agent.cwd, "waiting_for": agent.waiting_for}
    return msgspec.convert(fields, Agent)


class Agents:
    """Lists and follows the agents on this machine. It never writes."""

    def __init__(self, *, config_dir: str | os.PathLike[str] | None = None) -> None:
        self._settings = load_settings({"config_dir": config_dir and os.fspath(config_dir)})

    def list(self) -> builtins.list[Agent]:
        """Returns the running agents, with those that need the user first."""
        return list(map(_public, Machine(self._settings).scan().progress()))

    def subscribe(self, listener: Callable[[builtins.list[Agent]], object]) -> Callable[[], None]:
        """Calls `listener` with the agents on a background thread, now and on each change.

        It returns a function that stops the calls.
        """
        last: builtins.list[Agent] | None = None

        def call_if_changed(view: View) -> None:
            nonlocal last
            if (agents := list(map(_public, view.agents))) != last:
                last = agents
                listener([*agents])

        mailbox = _Mailbox(call_if_changed)
        follower = Follower(_store, Request.for_no_list(), self._settings, all_lists=True)
        follower.listener = mailbox.post
        return _subscribe(follower, mailbox)


class _Mailbox(Generic[T]):
    """Gives one listener its items in order, on a thread that lives only while any is waiting."""

    def __init__(self, listener: Callable[[T], object]) -> None:
        self._listener = listener
        self._lock = threading.Lock()
        self._waiting: deque[tuple[T, bool]] = deque(maxlen=_MOST_WAITING)
        self._thread: threading.Thread | None = None
        self._is_open = True

    def post(self, item: T, *, is_milestone: bool = False) -> None:
        """Queues an item in place of the last one that still waits.

        A milestone, such as a completed list, is replaced only by another milestone.
        """
        with self._lock:
            if self._waiting and (is_milestone or not self._waiting[-1][1]):
                self._waiting.pop()
            self._waiting.append((item, is_milestone))
            if self._is_open and self._thread is None:
                self._thread = threading.Thread(target=self._serve, name=_THREAD_NAME, daemon=True)
                self._thread.start()

    def close(self) -> None:
        """Stops deliveries, and waits for a call under way unless the caller is a listener."""
        with self._lock:
            self._is_open, thread = False, self._thread
        if thread and threading.current_thread().name != _THREAD_NAME:
            thread.join()

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not (self._is_open and self._waiting):
                    self._thread = None
                    return
                item, _ = self._waiting.popleft()
            try:
                self._listener(item)
            except BaseException:
                # Catch even SystemExit: one subscriber's bug must not stop its later calls.
                logging.getLogger("taskpanel").exception("a subscriber failed")


class _OneLedger:
    """Subscribes to one ledger in the store, and posts a `Snapshot` of each change."""

    deadline = math.inf

    def __init__(self, ref: ListRef, mailbox: _Mailbox[Snapshot]) -> None:
        self._ref, self._mailbox = ref, mailbox
        statuses = partial(last_statuses, ref, settings=Settings(str(ref.path.parent.parent)))
        self._wanted = [WatchedList(KnownList(ref), partial(LedgerReader, ref.path), statuses)]
        self._posted: ListSnapshot | None = None

    def wanted(self) -> list[WatchedList]:
        return self._wanted

    def receive(self, lists: Mapping[ListRef, ListSnapshot]) -> None:
        if (new := lists[self._ref]) is not self._posted:
            self._posted = new
            snapshot = Snapshot(new.done, new.total, new.complete, new.problems, new.table)
            self._mailbox.post(snapshot, is_milestone=new.complete)

    def crashed(self, error: Exception) -> None:
        """Does nothing. The store logs the error, and the next subscription starts it again."""


def _subscribe(subscriber: Subscriber, mailbox: _Mailbox[Any]) -> Callable[[], None]:
    store = _store
    store.add(subscriber)

    def stop() -> None:
        if store is _store:
            store.remove(subscriber)
            mailbox.close()

    return stop


def _replace_store() -> None:
    """A forked child needs a new store, since it has none of its parent's threads."""
    global _store
    _store = Store(timing=UNGATHERED)


_store = Store(timing=UNGATHERED)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_store)
