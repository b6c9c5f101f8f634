"""Agents and lists as values, the same for every tool, and how agents are sorted and named."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from taskpanel.agents.events import CallStarted, Transcript, TurnEnded
from taskpanel.errors import NotFound, Refused
from taskpanel.tasks.source import ListRef
from taskpanel.tasks.table import TaskTable
from taskpanel.text import folded, short_path

State = Literal["working", "waiting", "idle", "gone", "unknown"]
# A list written more recently than this may have an agent that we cannot see.
QUIET_SECONDS = 60.0


def chosen_name(name: str | None, folder: Path) -> str | None:
    """Returns `name`, or None if the tool generated it from the folder's name, as in `docs-68`."""
    stem, _, digits = (name or "").rpartition("-")
    if len(digits) != 2 or digits.strip("0123456789abcdef"):
        return name
    letters = [re.sub(r"[\W_]", "", each.lower()) for each in (stem, folder.name)]
    return None if letters[0] == letters[1] else name


class KnownList(NamedTuple):
    """A list's names, project and last write, which are known without reading its tasks."""

    ref: ListRef
    updated: float = 0.0
    """When the list was last written, or 0 if it does not exist."""
    agent_name: str | None = None
    project: Path | None = None
    branch: str | None = None
    aliases: tuple[str, ...] = ()
    """Other ids that mean exactly this list, such as its team's name."""
    is_generated: bool = False
    """Whether a tool made the id up, so that it means nothing to a person."""
    is_abandoned: bool = False
    """Whether the files prove that its agent has ended or moved to another list."""
    members: tuple["Member", ...] = ()
    can_be_given: bool = False
    """Whether an agent may use it through an environment variable, which no file records."""
    tool: str | None = None
    """For a ledger, the kind of the agent that uses it, if that is known."""

    @property
    def title(self) -> str:
        """The name to show: its id, or its agent or project if a tool made the id up."""
        made_up = self.agent_name or (self.project and self.project.name)
        return made_up if made_up and self.is_generated else self.ref.name

    def heading_parts(self, topic: str | None) -> list[str]:
        """Returns its title, project and branch. The project and `topic` replace a generated id."""
        project = self.project.name if self.project else ""
        is_in_title = f"{self.title}-".startswith((f"{project}-", f"{project}/"))
        names = (self.title, None if is_in_title else project)
        names = (project, topic) if self.is_generated and self.project else names
        return [part for part in dict.fromkeys((*names, self.branch)) if part]


class Member(NamedTuple):
    """A member of a team. A task's `owner` holds this name."""

    name: str
    color: str = ""
    state: State = "unknown"
    activity: str | None = None
    cwd: Path | None = None
    transcript: Transcript | None = None
    """It is set for a teammate in a pane of its own, which is no subagent of the lead."""


class Subagent(NamedTuple):
    id: str
    job: str
    started: float
    activity: str | None = None


class Agent(NamedTuple):
    """One conversation of a coding tool. A field is None if its files do not record it."""

    id: str
    """It is unique among running agents, and stays the same while this one runs."""
    kind: str
    cwd: Path
    project: Path
    """The repository's main folder, also for a worktree. Outside a repository, `cwd`."""
    list: KnownList
    """The agent's list. If it has no tasks yet, this is where its first task would go."""
    session: str = ""
    name: str | None = None
    branch: str | None = None
    pid: int | None = None
    process_start: str = ""
    """The process's start time, which distinguishes it from a later one with the same pid."""
    started: float = 0.0
    updated: float = 0.0
    """When it last wrote anything."""
    state: State = "unknown"
    since: float | None = None
    waiting_for: str | None = None
    is_wait_unexplained: bool = False
    """Whether `waiting_for` names only the kind of wait, because the call is not yet recorded."""
    activity: str | None = None
    command_started: float | None = None
    """When the command that `activity` describes began to run, while it has not ended."""
    error: str | None = None
    """The API error on which its last turn stopped."""
    has_background_shell: bool = False
    is_suspended: bool = False
    """Whether its process is stopped, as by Ctrl+Z. Its state is then `idle` or `unknown`."""
    waits_in_own_dialog: bool = False
    """Whether it waits in a dialog that the user opened, and so does not need them."""
    turn_started: float | None = None
    subagents: tuple[Subagent, ...] = ()
    has_used_list: bool = False
    list_is_guess: bool = False
    left_behind: ListRef | None = None
    """The list that this conversation had before it was cleared or forked."""
    tmux_pane: str | None = None
    is_interactive: bool = True
    is_background: bool = False
    """Whether a daemon runs it, in no terminal of its own. Its `name` can then be a prompt."""
    ancestors: tuple[int, ...] = ()
    """Its process's ancestors. A background job has its former terminal's pid and ancestors."""
    is_helper: bool = False
    """Whether it runs unattended for another agent, as when a hook starts it."""
    home: Path | None = None
    """The vendor's folder that holds its files."""
    transcript: Transcript | None = None
    session_title: str | None = None
    """The title that its tool generated."""
    version: str | None = None
    request: CallStarted | None = None
    """The tool call that waits for the user. Its text is private: it is shown, never stored."""
    last_message: str | None = None
    """The last thing that it said in its latest turn. This is private too."""
    turn_end: TurnEnded | None = None
    """How its latest turn ended, while it is idle."""
    unseen: bool = False
    """Whether it has ended a turn, or died, since the user last looked. `SeenMarks` sets this."""
    plan_files: tuple[KnownList, ...] = ()
    """The Markdown plans that it ticked or wrote while it kept no list. The first is its `list`."""
    own_list: KnownList | None = None
    """While a Markdown plan is its `list`, this is the unused list that its tool would write."""
    host: str | None = None
    """The name of the remote on which it runs. It then has no pid, and its paths are not ours."""
    host_since: float | None = None
    is_out_of_reach: bool = False
    """Whether the link to its host is lost. Its state is then `unknown`."""

    def works_in(self, folder: Path) -> bool:
        """Whether it, or one of its teammates, works in exactly this folder."""
        members = (self.own_list or self.list).members
        return folder == self.cwd or any(folder == each.cwd for each in members)

    @property
    def own_since(self) -> float | None:
        """The time `since` as the agent's own machine reported it, so all panels agree."""
        return self.host_since if self.host else self.since

    @property
    def place(self) -> str:
        """The project's name, with the host in front for a remote agent, as in "build:api"."""
        return f"{self.host}:{self.project.name}" if self.host else self.project.name

    @property
    def title(self) -> str:
        return self.name or self.project.name or self.kind

    @property
    def topic(self) -> str | None:
        """Its chosen name, or else its session's title, which sets it apart within its project."""
        return chosen_name(chosen_name(self.name, self.cwd), self.project) or self.session_title

    @property
    def label(self) -> str:
        """Its name on screen, as in "api · Rate limits for the login"."""
        return " · ".join(filter(None, dict.fromkeys((self.place, self.topic)))) or self.kind

    @property
    def was_interrupted(self) -> bool:
        """Whether it is idle because the user stopped its turn, as by Esc."""
        return self.turn_end is not None and self.turn_end.is_interrupted

    @property
    def needs_user(self) -> bool:
        return self.state == "waiting" and not self.waits_in_own_dialog

    def in_unknown_state(self) -> "Agent":
        """Returns a copy in the state `unknown`, with no activity, request or subagents."""
        return self._replace(
            state="unknown",
            since=None,
            waiting_for=None,
            is_wait_unexplained=False,
            waits_in_own_dialog=False,
            request=None,
            activity=None,
            subagents=(),
        )


_ORDER = ("working", "unknown", "waiting", "idle", "gone")


class AgentProgress(NamedTuple):
    agent: Agent
    done: int | None = None
    """The count of completed tasks, or None while its list has not been read."""
    total: int | None = None
    current: str | None = None
    """The label of its first task in progress."""
    outdated: str | None = None
    """Why the counts may come from an outdated plan. If this is set, `current` is None."""
    finished: int = 0
    """How many tasks its list had when it was reset, while it has no new ones."""


def progress_of(
    agent: Agent, table: TaskTable | None, outdated: str | None = None
) -> AgentProgress:
    if table is None:
        return AgentProgress(agent)
    running = None if outdated else table.running
    current = running.label if running else None
    return AgentProgress(agent, table.done, table.total, current, outdated)


def urgency(agent: Agent) -> tuple[int, float, str, str]:
    """Returns a key that sorts agents by how much they need attention.

    Those who need the user come first, and then those with an unseen result, each with the oldest
    first. The rest go by state and title.
    """
    if agent.needs_user or agent.unseen:
        return -2 if agent.needs_user else -1, agent.since or 0.0, agent.title, agent.id
    return _ORDER.index(agent.state), agent.is_helper, agent.title, agent.id


def agents_named(agents: Sequence[Agent], name: str) -> list[Agent]:
    """Returns the agents whose id, or else session, name or project's name, equals `name`."""
    attended = [agent for agent in agents if not agent.is_helper]
    wanted = folded(name)
    return (
        [agent for agent in agents if agent.id == name]
        or [agent for agent in agents if agent.session and agent.session == name]
        or [agent for agent in attended if agent.name and folded(agent.name) == wanted]
        or [agent for agent in attended if name and folded(agent.project.name) == wanted]
    )


def one_agent_named(agents: Sequence[Agent], name: str) -> Agent:
    found = agents_named(agents, name)
    if not found:
        raise NotFound(f"no running agent goes by {name!r}: `taskpanel agents` lists them")
    if len(found) > 1:
        rivals = ", ".join(f"{each.id} ({each.title}, {short_path(each.cwd)})" for each in found)
        raise NotFound(f"{name!r} could be any of: {rivals}")
    return found[0]


def ledger_of(agent: Agent) -> ListRef:
    """Returns the agent's ledger, even if empty. Raises Refused if it is read-only or a guess."""
    ref = (agent.own_list or agent.list).ref
    if not ref.is_writable:
        raise Refused(f"{agent.title} has no list that taskpanel can write to")
    if agent.list_is_guess:
        raise Refused(f"no file proves which list {agent.title} uses: give --list")
    return ref
