"""The public Python API: one task list, and the running agents. The top package exports it."""

import builtins
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.lists.requests import folder_ref
from taskpanel.agents.model import AgentProgress, State
from taskpanel.errors import TaskpanelError
from taskpanel.history.archive import history_for
from taskpanel.ledger.finding import config_folder, exact_ledger
from taskpanel.ledger.reader import LedgerReader, read_entry, read_once
from taskpanel.operations.edits.editor import ListEditor, editor_outside_panel
from taskpanel.settings.loading import load_settings
from taskpanel.settings.model import Settings
from taskpanel.store.subscriptions import SUBSCRIPTIONS
from taskpanel.store.view import ListSnapshot, View
from taskpanel.tasks.model import Task, model_of
from taskpanel.tasks.plain import Status
from taskpanel.tasks.source import Problem
from taskpanel.tasks.table import Group


@dataclass(frozen=True)
class Snapshot:
    """A list at one moment. Each listener has its own, so none can alter another's."""

    _list: ListSnapshot = field(default_factory=ListSnapshot)

    @cached_property
    def tasks(self) -> tuple[Task, ...]:
        """The tasks in id order, without placeholders."""
        return tuple(map(model_of, self._list.tasks))

    @property
    def problems(self) -> tuple[Problem, ...]:
        return self._list.problems

    @property
    def done(self) -> int:
        return self._list.done

    @property
    def total(self) -> int:
        return self._list.total

    @property
    def complete(self) -> bool:
        """Whether there are tasks, all are completed, and no task file is unreadable."""
        return self._list.complete

    def open_blockers(self, task_id: str) -> tuple[str, ...]:
        """Return the ids of the unfinished tasks that block this one."""
        entry = self._list.table.get(task_id)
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
        """Add a pending task under the next id."""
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
        """Return the tasks in id order, or with `ready` only the pending and unblocked ones."""
        table, _ = read_once(LedgerReader(self.folder))
        return [
            model_of(entry.task)
            for entry in (table.groups[Group.READY] if ready else table.entries)
        ]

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
        """Change the given fields of a task, and return it.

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
        """Give a task to `owner`, start it and return it. With no id, take the first ready one."""
        return model_of(self._editor().claim(None if task_id is None else str(task_id), owner).task)

    def delete(self, task_id: str) -> Task:
        """Save a task to history, delete it, and take it out of other tasks' dependencies."""
        editor = editor_outside_panel(self._ref, Settings(), history_for(load_settings()))
        return model_of(editor.delete(str(task_id)).task)

    def import_checklist(self, text: str, *, chain: bool = False) -> builtins.list[Task]:
        """Add a task for each item of a Markdown list, or none on failure, and return them.

        With `chain`, each blocks the next.
        """
        return list(map(model_of, self._editor().import_checklist(text, chain=chain).tasks))

    def carry_from(self, source: "TaskList") -> builtins.list[Task]:
        """Copy those unfinished tasks of `source` that have no copy here, and return the copies."""
        if not isinstance(source, TaskList):
            raise TypeError("give the source as a TaskList")
        return list(map(model_of, self._editor().carry_from(source._ref).tasks))

    def subscribe(self, listener: Callable[[Snapshot], object]) -> Callable[[], None]:
        """Call `listener` on a background thread, now and on each change.

        It returns a function that stops the calls. Subscribing only reads: it records no history
        and resets nothing.
        """
        return SUBSCRIPTIONS.to_ledger(self._ref, lambda each: listener(Snapshot(each)))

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


def _public(found: Iterable[AgentProgress]) -> list[Agent]:
    return [
        Agent(
            agent.id,
            agent.kind,
            agent.name,
            agent.pid,
            agent.cwd,
            agent.project.name,
            agent.branch,
            agent.state,
            agent.waiting_for,
            None if agent.since is None else datetime.fromtimestamp(agent.since, UTC),
            agent.activity,
            agent.list.ref.name,
            done,
            total,
            tuple(
                SubagentInfo(
                    each.id, each.job, datetime.fromtimestamp(each.started, UTC), each.activity
                )
                for each in agent.subagents
            ),
        )
        for agent, done, total, *_ in found
    ]


class Agents:
    """Lists and follows the agents on this machine. It never writes."""

    def __init__(self, *, config_dir: str | os.PathLike[str] | None = None) -> None:
        self._settings = load_settings({"config_dir": config_dir and os.fspath(config_dir)})

    def list(self) -> builtins.list[Agent]:
        """Return the running agents, with those that need the user first."""
        return _public(Machine(self._settings).scan().progress())

    def subscribe(self, listener: Callable[[builtins.list[Agent]], object]) -> Callable[[], None]:
        """Call `listener` with the agents on a background thread, now and on each change.

        It returns a function that stops the calls.
        """
        last: builtins.list[Agent] | None = None

        def call_if_changed(view: View) -> None:
            nonlocal last
            if (agents := _public(view.agents)) != last:
                last = agents
                listener([*agents])

        return SUBSCRIPTIONS.to_agents(self._settings, call_if_changed)
