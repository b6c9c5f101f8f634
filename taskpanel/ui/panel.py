"""Holds what all pages share: the current view, the keys, the messages, and background work."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable, Set
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from rich.style import Style
from textual.app import App

from taskpanel.agents.lists.choice import Choice, FoundBy
from taskpanel.agents.model import Agent
from taskpanel.alerts.alerts import Alerts
from taskpanel.errors import TaskpanelError
from taskpanel.layout.board import name_of
from taskpanel.layout.chrome import Notice
from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.rows import Ages, RowContext
from taskpanel.layout.styles import GOOD, WARNING, OwnerColors
from taskpanel.ledger.changes import Edit
from taskpanel.operations.pane.panes import why_no_pane
from taskpanel.operations.state.files import StateFolder, name_for
from taskpanel.settings.keys import Action, Bindings, Scope, action_with, bound_actions
from taskpanel.settings.model import Settings
from taskpanel.store.follower import Follower
from taskpanel.store.view import Departure, ListSnapshot, View
from taskpanel.system.git import commit_subjects
from taskpanel.tasks.source import ListRef
from taskpanel.work.review import Comments, code_span

T = TypeVar("T")

_NOTICE_SECONDS = 6.0
_QUIET_SECONDS = 0.5


class Keymap:
    """Maps keys to actions and back, with the user's bindings applied."""

    def __init__(self, bindings: Bindings, glyphs: Glyphs) -> None:
        self.actions = {action.name: action for action in bound_actions(bindings)}
        self._labels = {"enter": glyphs.enter, "escape": "esc", "shift+tab": "S-tab"}
        self._labels |= {"pageup": "pgup", "pagedown": "pgdn"}

    def action_for(self, key: str, scope: Scope) -> Action | None:
        return action_with("space" if key == " " else key, scope, self.actions.values())

    def labels(self, name: str) -> list[str]:
        keys = self.actions[name].keys
        return [self._labels.get(key, key.replace("ctrl+", "^")) for key in keys]

    def offer(self, wording: str, *names: str) -> str:
        """Puts these actions' keys into the `{}` of `wording`, or returns "" if one has no key."""
        labels = list(map(self.labels, names))
        return wording.format(*(each[0] for each in labels)) if all(labels) else ""


class ListMemory:
    """Holds one list's last edit and dismissed notices, so that no other list gets them."""

    def __init__(self) -> None:
        self.last_edit: Edit | None = None
        self.dismissed_loss: Departure | None = None
        self.checked_loss: Departure | None = None
        """The last vanished tasks that we looked up in history, in case they were deleted."""
        self.has_dismissed_left_behind = False
        self.deleted_here: dict[str, bool] = {}
        """The tasks that the user deleted, which need no warning, and whether each has gone yet."""

    def take(self, snapshot: ListSnapshot) -> None:
        if not snapshot.loaded:
            return
        loss = snapshot.departure
        if loss and loss.ids and loss.ids <= self.deleted_here.keys():
            self.dismissed_loss = loss
        for task_id, has_gone in list(self.deleted_here.items()):
            if snapshot.table.get(task_id) is None:
                self.deleted_here[task_id] = True
            elif has_gone:
                del self.deleted_here[task_id]


class Opening(NamedTuple):
    """How the panel was started, apart from its settings."""

    on_board: bool = False
    command_meant: str | None = None
    """This is a command whose name is close to that of the requested list."""
    warning: str | None = None
    """This is shown for a few seconds at the start."""
    is_demo: bool = False
    from_board: bool = False
    """Whether the board of another machine opened this panel, and waits for it to end."""


def why_read_only(
    choice: Choice, writable: bool, settings: Settings, pick_key: str | None = None
) -> str | None:
    """Says why the list on show may not be edited. `pick_key` opens the picker of lists."""
    advice = f"pick it with {pick_key} to edit it" if pick_key else "pick it to edit it"
    if choice.ref is None:
        return "There is no list yet"
    if settings.read_only or not writable or not choice.ref.is_writable:
        return "This list is read-only"
    if choice.is_elsewhere:
        return f"This list is another project's: {advice}"
    if choice.found_by in (FoundBy.GUESS, FoundBy.RECENT) or choice.is_near_miss:
        return f"This list is a guess: {advice}"
    return None


class Panel:
    def __init__(
        self,
        app: App[None],
        follower: Follower,
        glyphs: Glyphs,
        opening: Opening,
        repaint: Callable[[], None],
        write: Callable[[str], None],
        quit: Callable[[], None],
    ) -> None:
        """Sets up the shared state. `write` sends control sequences straight to the terminal."""
        self.app, self.follower, self.glyphs, self.opening = app, follower, glyphs, opening
        self.repaint, self.write, self.quit = repaint, write, quit
        self.settings, self.history = follower.settings, follower.history
        self.keymap = Keymap(self.settings.keys, glyphs)
        self.view = follower.view
        self.ages = Ages(follower.clock.wall())
        """This formats the ages of the frame that is being drawn."""
        self.alerts = Alerts(self.settings, follower.clock, write)
        self.advice: tuple[str, ListRef | None] | None = None
        """The topic and the list of the advice on show. Once cleared, it never comes back."""
        self._advised: set[str] = set()
        self.comments: dict[str, Comments] = defaultdict(dict)
        """The unsent comments, by the id of their agent, or else by the title of their diff."""
        self.drafts: dict[str, tuple[str, str]] = {}
        """The filled-in start and the whole text of each unsent message, by its agent's id."""
        self._memories: dict[ListRef | None, ListMemory] = defaultdict(ListMemory)
        self._colors = OwnerColors()
        self._colored_for: object = None
        self._subjects: dict[tuple[Path, tuple[str, ...]], dict[str, str]] = {}
        self._notice: tuple[Notice, ListRef | None] | None = None
        self._ignores_until, self._quiet_seconds = -math.inf, 0.0

    @property
    def memory(self) -> ListMemory:
        return self._memories[self.view.choice.ref]

    @property
    def context(self) -> RowContext:
        return RowContext(
            self.glyphs,
            self.ages,
            self._colors,
            self.view.state_of,
            self.view.work_of,
            self._commit_subjects,
            bool(self.view.choice.ref and self.view.choice.ref.is_file),
        )

    @property
    def brief_notices(self) -> list[Notice]:
        if self._notice and self._notice[1] in (None, self.view.choice.ref):
            return [self._notice[0]]
        return []

    @property
    def why_read_only(self) -> str | None:
        view, pick_key = self.view, self.keymap.offer("{}", "lists")
        return why_read_only(view.choice, view.snapshot.writable, self.settings, pick_key)

    def name_of(self, agent: Agent) -> str:
        """Returns an agent's name for a heading. It has the branch if the project has several."""
        project, topic, branch = name_of(agent, self.view.work)
        others = (each.agent for each in self.view.board if each.agent.place == agent.place)
        has_other_branch = any(each.branch != agent.branch for each in others)
        return self.glyphs.joined(project, branch if has_other_branch else "", topic)

    def why_no_pane(self, agent: Agent) -> str | None:
        return "Simulated agents have no pane" if self.opening.is_demo else why_no_pane(agent)

    def drop_comments(self, agent_id: str, message: str) -> None:
        """Forgets the comments that were in a message which has reached the agent."""
        message = message.replace("\\@", "@")
        for line in [each for each in self.comments[agent_id] if code_span(each.place) in message]:
            del self.comments[agent_id][line]

    def take(self, view: View) -> None:
        # The user may have copied the comments, and pasted them into the agent by hand.
        for agent_id in self.comments.keys() & self.view.work.keys() & view.work.keys():
            for turn in view.work[agent_id].turns[len(self.view.work[agent_id].turns) :]:
                self.drop_comments(agent_id, turn.prompt)
        # A process with no session is found in no home, so even the demo would find a real one.
        self.view = replace(view, sessionless=()) if self.opening.is_demo else view
        roster = {member.name: member.color for member in view.choice.members}
        if (view.choice.ref, roster) != self._colored_for:
            self._colored_for, self._colors = (view.choice.ref, roster), OwnerColors(roster)
        if view.choice.ref in self._memories:
            self.memory.take(view.snapshot)
        if (loss := view.snapshot.departure) and loss.kind == "lost":
            self._check_loss(loss)

    def say(self, text: str, about: ListRef | None = None, style: Style = GOOD) -> None:
        """Shows a notice for a few seconds or until a key. `about` limits it to that list."""

        def expire() -> None:
            if self._notice is notice:
                self.clear_notice()
                self.repaint()

        notice = self._notice = Notice(text, style), about
        self.app.set_timer(_NOTICE_SECONDS, expire)

    def complain(self, trouble: object) -> None:
        self.say(f"! {trouble}", style=WARNING)

    def shows_advice_on(self, topic: str) -> bool:
        """Returns whether to show the advice on `topic`. Each is given once, about one list."""
        if topic not in self._advised:
            self._advised.add(topic)
            if (given := StateFolder("advice")).read(name_for(topic), False):
                return False
            given.write(name_for(topic), True)
            self.advice = topic, self.view.choice.ref
        return self.advice == (topic, self.view.choice.ref)

    def clear_notice(self) -> None:
        self._notice = None

    def ignore_typing(self, quiet_seconds: float = _QUIET_SECONDS) -> None:
        """Ignores keys until none has come for this long, as they were meant for an agent."""
        self._quiet_seconds = quiet_seconds
        self._ignores_until = self.follower.clock.now() + quiet_seconds

    def ignores(self, key: str) -> bool:
        """Whether to ignore this key because of `ignore_typing`. If so, that pause starts again."""
        if key in ("escape", "up", "down") or self.follower.clock.now() >= self._ignores_until:
            return False
        self.ignore_typing(self._quiet_seconds)
        return True

    def attempt(
        self,
        work: Callable[[], T],
        done: Callable[[T], object] = lambda _: None,
        failed: Callable[[TaskpanelError], object] | None = None,
    ) -> None:
        """Runs `work` on a thread, and then `done` or `failed`, which by default complains."""

        async def run() -> None:
            try:
                result = await asyncio.to_thread(work)
            except TaskpanelError as error:
                (failed or self.complain)(error)
            else:
                done(result)
            self.repaint()

        self.app.run_worker(run())

    def _check_loss(self, loss: Departure) -> None:
        """Asks history whether a command or another panel deleted the vanished tasks on purpose.

        Their warning is hidden meanwhile, and appears only if one of them was not.
        """
        memory, history, ref = self.memory, self.history, self.view.choice.ref
        if not (history and ref) or loss in (memory.checked_loss, memory.dismissed_loss):
            return
        memory.checked_loss = memory.dismissed_loss = loss

        def check(deleted: Set[str]) -> None:
            if memory.dismissed_loss is loss and not loss.ids <= deleted:
                memory.dismissed_loss = None

        self.attempt(lambda: history.ids_deleted(ref.key), check, lambda _: check(set()))

    def _commit_subjects(self, project: Path, hashes: tuple[str, ...]) -> dict[str, str]:
        """Asks git once, on a thread, for these commits' subjects. Until then there are none."""
        if (project, hashes) not in self._subjects:
            found = self._subjects[project, hashes] = {}
            self.attempt(lambda: commit_subjects(project, hashes), found.update)
        return self._subjects[project, hashes]
