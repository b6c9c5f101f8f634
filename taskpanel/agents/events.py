"""The stream of events that every vendor makes from its transcripts.

An agent's state, its plan, the evidence of its work and history are all folds of this stream.
An event has the same `id` wherever it is repeated, as in a fork, so that it counts once.
`at` is in seconds since the epoch.

A field that is marked private holds a prompt, a reply, a command, its output or a diff. Such
text may be shown, and must never be stored.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from taskpanel.system.records import field
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import ListRef

Cursor = dict[str, Any]
"""Says where a reading stopped. It is stored as JSON, so it holds no private text."""

Action = Literal[
    "run",
    "edit",
    "write",
    "read",
    "list",
    "find",
    "search",
    "fetch",
    "skill",
    "delegate",
    "ask",
    "approve_plan",
    "keep_list",
    "other",
]
"""What a tool call does. `keep_list` is a call that only reads or writes the agent's list."""


class Transcript(NamedTuple):
    """A transcript as it is found in a listing, before it is opened."""

    key: str
    """It is unique across vendors, and stays the same when the file moves."""
    path: Path
    stamp: str
    """It differs whenever there may be something new to read."""
    size: int
    """The size in bytes, or an estimate, for showing progress."""
    updated: float
    session: str = ""
    """The session's id, or as much of its start as the listing shows."""
    cwd: Path | None = None
    """The folder that the session works in, if the listing shows it."""


class TranscriptInfo(NamedTuple):
    """Says whose transcript it is. What the files do not tell is None."""

    kind: str
    session: str
    """The session's id. For a subagent, this is its lead's session."""
    list: ListRef
    name: str | None = None
    """The name that the user or the tool gave the agent. It is stored, so it is never a prompt."""
    project: Path | None = None
    branch: str | None = None
    is_subagent: bool = False
    """A subagent's work counts for its lead's tasks, unless it has started one of its own."""
    member: str | None = None
    """A teammate's name, as it stands in a task's `owner`."""
    is_generated: bool = True
    """Whether a tool made the list's id up."""
    list_is_guess: bool = False
    """Whether no file proves the list. A subagent is then taken to use its lead's list."""
    is_repeat: bool = False
    """Whether these events were copied from another transcript, which is believed first."""
    cwd: Path | None = None
    started: float = 0.0
    title: str | None = None
    """The session's generated title. It is stored, so it is never a prompt."""
    is_interactive: bool | None = None
    """Whether a user at a prompt began the session."""
    job: str = ""
    """Private: what a subagent was asked to do, in a few words."""
    version: str | None = None
    """The version of the tool that wrote the transcript."""


class Tokens(NamedTuple):
    input: int = 0
    """This leaves out what was read from the cache."""
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class TurnStarted(NamedTuple):
    """The agent is at work, but its prompt is not yet recorded. A `Prompted` event follows."""

    id: str
    at: float


class Prompted(NamedTuple):
    """A turn began."""

    id: str
    at: float
    text: str
    """Private. It is empty if the turn began by itself, as when a background job woke the agent."""


class Said(NamedTuple):
    """The agent wrote text to the user. Several in a row with one id are parts of one message."""

    id: str
    at: float
    text: str
    """Private."""


class CallStarted(NamedTuple):
    """The agent called a tool."""

    id: str
    at: float
    action: Action
    target: str = ""
    """Private: the whole command, path, pattern, question, plan or subagent's job."""
    tool: str = ""
    """The tool's own name, which is shown for the action `other`."""
    may_ask: bool = False
    """Whether the call may be stopped at a permission prompt that leaves no record."""
    options: tuple[str, ...] = ()
    """Private: the answers that a question offers."""
    more_questions: tuple[str, ...] = ()
    """Private: the further questions of the same dialog."""
    reply: str = ""
    """The reply that holds the call, if known. A new reply ends the calls of the one before."""

    def asking(self, questions: Sequence[Mapping[str, Any]]) -> "CallStarted":
        """Adds a dialog's questions, which most tools record in the same shape."""
        if not questions:
            return self
        first, *more = (field(q, "question", "") or field(q, "title", "") for q in questions)
        options = field(questions[0], "options", list[object]())
        labels = (each if isinstance(each, str) else field(each, "label", "") for each in options)
        return self._replace(target=first, options=tuple(labels), more_questions=tuple(more))


class PermissionAsked(NamedTuple):
    """The call with this id waits at a permission prompt."""

    id: str
    at: float


class PermissionAnswered(NamedTuple):
    """The user has answered the permission prompt of the call with this id."""

    id: str
    at: float


class CallEnded(NamedTuple):
    """The call with this id ended, whether or not it succeeded."""

    id: str
    at: float


class CommandRan(NamedTuple):
    """A shell command ended, or was left running. A command that the user refused gives none."""

    id: str
    at: float
    command: str
    """Private: the shell's source text, without a wrapper such as `bash -lc`."""
    exit_code: int | None
    """It is None unless the transcript proves it, as for a command in the background."""
    output: str = ""
    """Private: what the command printed, without the lines that the vendor adds around it."""
    started: float | None = None
    cwd: Path | None = None
    is_output_cut: bool = False
    """Whether the vendor left out part of the output."""


class FileEdited(NamedTuple):
    """A tool changed, made or removed a file. An edit that failed gives none."""

    id: str
    at: float
    path: str
    """An absolute path."""
    diff: str = ""
    """Private: the hunks of a unified diff, from the first `@@` line on. Empty if unrecorded."""
    change: Literal["updated", "created", "deleted"] = "updated"
    started: float | None = None
    """When the edit began, if it may have no `CallStarted` of its own, as in a script."""


class TaskChanged(NamedTuple):
    """One task was made, changed or deleted. A call that failed gives none."""

    id: str
    at: float
    task_id: str
    fields: Mapping[str, Any]
    """The new values, under the ledger's own keys. Dependencies add up, and metadata merges."""
    is_new: bool = False
    is_deleted: bool = False


class TasksListed(NamedTuple):
    """The agent read these tasks, which someone else may have made or changed."""

    id: str
    at: float
    tasks: Sequence[Mapping[str, Any]]
    """Each has its `id`, and whichever other fields the agent read."""
    is_whole: bool = False


class ListMoved(NamedTuple):
    """The list was copied to another one, and goes on there."""

    id: str
    at: float
    to: ListRef


class PlanSet(NamedTuple):
    """The whole plan was replaced. `PlanSteps` gives its steps their ids."""

    id: str
    at: float
    steps: Sequence[PlainTask]
    problem: str | None = None
    """Why one of the steps had to be left out."""


class PlanUnreadable(NamedTuple):
    """The agent set a plan that we cannot read, so the one that we have is old."""

    id: str
    at: float
    reason: str


class Undone(NamedTuple):
    """The plans that were set from `since` on no longer hold, as after a rewind."""

    id: str
    at: float
    since: float


class TokensUsed(NamedTuple):
    """A reply cost these tokens. Of several with one id, the one with the most output counts."""

    id: str
    at: float
    tokens: Tokens


class PullRequestLinked(NamedTuple):
    """The session opened this pull request."""

    id: str
    at: float
    url: str


class TurnEnded(NamedTuple):
    """The agent stopped, and waits for a prompt. A later call or text opens the turn again."""

    id: str
    at: float
    error: str | None = None
    """The API error on which it stopped, in a few words."""
    is_interrupted: bool = False
    """Whether the user stopped it."""
    may_go_on: bool = False
    """Whether the tool may begin the next turn by itself in a moment, as for a goal."""


AgentEvent = (
    TurnStarted
    | Prompted
    | Said
    | CallStarted
    | PermissionAsked
    | PermissionAnswered
    | CallEnded
    | CommandRan
    | FileEdited
    | TaskChanged
    | TasksListed
    | ListMoved
    | PlanSet
    | PlanUnreadable
    | Undone
    | TokensUsed
    | PullRequestLinked
    | TurnEnded
)


class Batch(NamedTuple):
    """The events of at most a few megabytes of one transcript, in the order of their records."""

    info: TranscriptInfo
    events: Sequence[AgentEvent]
    cursor: Cursor
    """A reading that starts here misses no later event. It may repeat some, under the same ids."""
    consumed: int
    """How much of the transcript's `size` this batch took."""
    starts_over: bool = False
    """Whether the events begin at the transcript's start, or replace all that was read before."""
    records: int = 0
    """How many records the events were made from."""
