"""Defines the MCP tools.

Each is a pydantic model, whose fields are its arguments and whose docstring is the description that
the agent reads.
"""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from taskpanel.errors import Refused
from taskpanel.ledger.once import read_entry, read_once
from taskpanel.ledger.reader import LedgerReader
from taskpanel.operations.edits.edit import Edit
from taskpanel.operations.edits.editor import ListEditor
from taskpanel.operations.edits.results import records_of
from taskpanel.shapes import Record, list_record, task_record
from taskpanel.tasks.table import Group

MAX_LISTED = 200
_SHORT_KEYS = ("id", "subject", "status", "owner", "openBlockers")

TaskId = Annotated[str, Field(description='The id of a task, such as "3"')]
ActiveForm = Annotated[str | None, Field(description='Shown while it runs: "Fixing the login"')]
Metadata = Annotated[dict[str, Any] | None, Field(description="Keys to merge; null removes one")]
Blockers = Annotated[list[str], Field(description="Ids of tasks that must be completed first")]
Dependents = Annotated[list[str], Field(description="Ids of the tasks that this one blocks")]


class ToolContext(NamedTuple):
    editor: ListEditor
    owner: str | None
    """The owner that `task_claim` uses when the call names none."""


class Tool(BaseModel):
    # An argument that is misspelt must not be dropped: a claim would take some other task.
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", coerce_numbers_to_str=True)
    only_reads: ClassVar[bool] = False

    @abstractmethod
    def run(self, context: ToolContext) -> Record: ...


class TaskCreate(Tool):
    """Add a pending task to the shared list, and get it back with its id.

    Use it to plan work of several steps, one task for each, and to record work that you find on
    the way. Call task_list first, since another agent may have added it already.
    """

    subject: str = Field(description='A short title in the imperative: "Fix the login"')
    description: str = Field("", description="All that another agent would need to do it")
    active_form: ActiveForm = None
    owner: str | None = Field(None, description="Reserves it. Leave out to let anyone claim it.")
    metadata: Metadata = None
    add_blocked_by: Blockers = []
    add_blocks: Dependents = []

    def run(self, context: ToolContext) -> Record:
        fields = self.model_dump(exclude={"add_blocked_by", "add_blocks"})
        edit = context.editor.create(
            **fields, blocked_by=self.add_blocked_by, blocks=self.add_blocks
        )
        return _record(edit)


class TaskGet(Tool):
    """Read one task as it is now. `openBlockers` are the unfinished tasks that block it.

    Use it before you go back to a task, since the user or another agent may have edited it.
    """

    only_reads = True
    task_id: TaskId

    def run(self, context: ToolContext) -> Record:
        return task_record(*read_entry(LedgerReader(context.editor.ref.path), self.task_id))


class TaskList(Tool):
    """List the shared tasks, each with its status, owner and `openBlockers`.

    At most 200 are listed, unfinished ones first if there are more, and `leftOut` counts the rest.

    Use it when you begin, before you create tasks, and to see how far the work has come. Pass
    short=true, which is much smaller, and read the one task that you need with task_get. Others
    change the list too, so take a task with task_claim, and never because it looked free here.
    """

    only_reads = True
    ready: bool = Field(False, description="Only those that are pending and not blocked")
    short: bool = Field(False, description="Recommended. Leaves out descriptions and metadata.")

    def run(self, context: ToolContext) -> Record:
        table, problems = read_once(LedgerReader(context.editor.ref.path))
        entries = list(table.groups[Group.READY] if self.ready else table.entries)
        if (left_out := len(entries) - MAX_LISTED) > 0:
            entries.sort(key=lambda entry: entry.task.is_completed)
            record = list_record(context.editor.ref, entries[:MAX_LISTED], problems[:MAX_LISTED])
            record["leftOut"] = left_out
        else:
            record = list_record(context.editor.ref, entries, problems)
        if self.short:
            record["tasks"] = [
                {key: task[key] for key in _SHORT_KEYS if key in task} for task in record["tasks"]
            ]
        return record


class TaskUpdate(Tool):
    """Change only the given fields of a task, and get it back.

    Set status to "completed" as soon as a task of yours is wholly done: that frees the tasks that
    it blocks. To give a task up, set status to "pending" and owner to "". To start one, use
    task_claim instead. Status "deleted" removes a task that is no longer needed.
    """

    task_id: TaskId
    status: Literal["pending", "in_progress", "completed", "deleted"] | None = None
    subject: str | None = None
    description: str | None = Field(None, description="Replaces the whole description")
    active_form: ActiveForm = None
    owner: str | None = Field(None, description='Who it is for. "" releases it.')
    metadata: Metadata = None
    add_blocked_by: Blockers = []
    add_blocks: Dependents = []
    remove_blocked_by: list[str] = Field([], description="Ids that no longer block it")
    remove_blocks: list[str] = Field([], description="Ids that it no longer blocks")

    def run(self, context: ToolContext) -> Record:
        if self.status == "deleted":
            return _record(context.editor.delete(self.task_id)) | {"deleted": True}
        if not (changes := self.model_dump(exclude={"task_id"}, exclude_defaults=True)):
            raise Refused('give something to change, such as status "completed"')
        return _record(context.editor.update(self.task_id, **changes))


class TaskClaim(Tool):
    """Take a task and start it, in one step, so that no two agents ever work on the same one.

    Use it before you work on any task. With no taskId it takes the first that is ready. It refuses
    one that is blocked, started, completed or someone else's: claim another. If none is ready,
    task_list shows whether all is done or the rest is blocked.
    """

    task_id: str | None = Field(None, description="Leave out to take the next that is ready")
    owner: str | None = Field(None, description="Your name. Leave out if the server was given one.")

    def run(self, context: ToolContext) -> Record:
        if not (owner := self.owner or context.owner):
            raise Refused("a claim needs an owner: call again with your name as owner")
        return _record(context.editor.claim(self.task_id, owner))


TOOLS: dict[str, type[Tool]] = {
    "task_create": TaskCreate,
    "task_get": TaskGet,
    "task_list": TaskList,
    "task_update": TaskUpdate,
    "task_claim": TaskClaim,
}


def _record(edit: Edit) -> Record:
    return records_of(edit.ref, edit.tasks)[0]
