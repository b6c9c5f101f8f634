"""Serves the task tools through the official MCP SDK.

Each tool is a pydantic model, whose fields are its arguments and whose docstring is the description
that the agent reads.
"""

import asyncio
import json
import os
import signal
from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import NullableSchema

from taskpanel.errors import LockBusy, NotFound, Refused, TaskpanelError
from taskpanel.ledger.reader import LedgerReader, read_entry, read_once
from taskpanel.operations.edits.editor import ListEditor
from taskpanel.shapes import Record, list_record, task_record
from taskpanel.tasks.table import Group

MAX_LISTED = 200
_SHORT_KEYS = ("id", "subject", "status", "owner", "openBlockers")

TaskId = Annotated[str, Field(description='The id of a task, such as "3"')]
ActiveForm = Annotated[str | None, Field(description='Shown while it runs: "Fixing the login"')]
Metadata = Annotated[dict[str, Any] | None, Field(description="Keys to merge; null removes one")]
Blockers = Annotated[list[str], Field(description="Ids of tasks that must be completed first")]
Dependents = Annotated[list[str], Field(description="Ids of the tasks that this one blocks")]


class Tool(BaseModel):
    # An argument that is misspelt must not be dropped: a claim would take some other task.
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", coerce_numbers_to_str=True)
    only_reads: ClassVar[bool] = False

    @abstractmethod
    def run(self, editor: ListEditor) -> Record: ...


class CreateTool(Tool):
    """Add a pending task to the shared list, and get it back with its id.

    Use it to plan work of several steps, one task for each, and to record work that you find on
    the way. Call task_list first, since another agent may have added it already.
    """

    subject: str = Field(description='A short title in the imperative: "Fix the login"')
    description: str = Field("", description="All that another agent would need to do it")
    active_form: ActiveForm = None
    owner: str | None = Field(None, description="Reserves it. Leave out to let anyone claim it.")
    metadata: Metadata = None
    blocked_by: Blockers = Field([], alias="addBlockedBy")
    blocks: Dependents = Field([], alias="addBlocks")

    def run(self, editor: ListEditor) -> Record:
        return editor.records(editor.create(**self.model_dump()).tasks)[0]


class GetTool(Tool):
    """Read one task as it is now. `openBlockers` are the unfinished tasks that block it.

    Use it before you go back to a task, since the user or another agent may have edited it.
    """

    only_reads = True
    task_id: TaskId

    def run(self, editor: ListEditor) -> Record:
        return task_record(*read_entry(LedgerReader(editor.ref.path), self.task_id))


class ListTool(Tool):
    """List the shared tasks, each with its status, owner and `openBlockers`.

    At most 200 are listed, unfinished ones first if there are more, and `leftOut` counts the rest.

    Use it when you begin, before you create tasks, and to see how far the work has come. Pass
    short=true, which is much smaller, and read the one task that you need with task_get. Others
    change the list too, so take a task with task_claim, and never because it looked free here.
    """

    only_reads = True
    ready: bool = Field(False, description="Only those that are pending and not blocked")
    short: bool = Field(False, description="Recommended. Leaves out descriptions and metadata.")

    def run(self, editor: ListEditor) -> Record:
        table, problems = read_once(LedgerReader(editor.ref.path))
        entries = list(table.groups[Group.READY] if self.ready else table.entries)
        if (left_out := len(entries) - MAX_LISTED) > 0:
            entries.sort(key=lambda entry: entry.task.is_completed)
            record = list_record(editor.ref, entries[:MAX_LISTED], problems[:MAX_LISTED])
            record["leftOut"] = left_out
        else:
            record = list_record(editor.ref, entries, problems)
        if self.short:
            record["tasks"] = [
                {key: task[key] for key in _SHORT_KEYS if key in task} for task in record["tasks"]
            ]
        return record


class UpdateTool(Tool):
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

    def run(self, editor: ListEditor) -> Record:
        if self.status == "deleted":
            return editor.records(editor.delete(self.task_id).tasks)[0] | {"deleted": True}
        if not (changes := self.model_dump(exclude={"task_id"}, exclude_defaults=True)):
            raise Refused('give something to change, such as status "completed"')
        return editor.records(editor.update(self.task_id, **changes).tasks)[0]


class ClaimTool(Tool):
    """Take a task and start it, in one step, so that no two agents ever work on the same one.

    Use it before you work on any task. With no taskId it takes the first that is ready. It refuses
    one that is blocked, started, completed or someone else's: claim another. If none is ready,
    task_list shows whether all is done or the rest is blocked.
    """

    task_id: str | None = Field(None, description="Leave out to take the next that is ready")
    owner: str | None = Field(None, description="Your name. Leave out if the server was given one.")

    def run(self, editor: ListEditor) -> Record:
        if not self.owner:
            raise Refused("a claim needs an owner: call again with your name as owner")
        return editor.records(editor.claim(self.task_id, self.owner).tasks)[0]


TOOLS: dict[str, type[Tool]] = {
    "task_create": CreateTool,
    "task_get": GetTool,
    "task_list": ListTool,
    "task_update": UpdateTool,
    "task_claim": ClaimTool,
}
_GUIDE = (
    "A task list that you share with the user and with other agents. Take work with task_claim, "
    "do it, mark it completed with task_update, and claim again until no task is ready. "
    "For an overview, call task_list with short=true."
)
_ADVICE = {NotFound: "task_list shows the tasks.", LockBusy: "Try again in a moment."}


class _PlainSchema(GenerateJsonSchema):
    """Generates a schema with no null types, defaults or titles, which every model accepts."""

    def nullable_schema(self, schema: NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def serve(open_editor: Callable[[], ListEditor], owner: str | None, version: str) -> None:
    """Serves on stdin and stdout until the client closes them, or SIGINT arrives.

    `open_editor` runs for each call, which fails if it raises. `owner` is a claim's default owner.
    """

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(*each) for each in TOOLS.items()])

    async def call_tool(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            tool = _parsed(params.name, params.arguments or {})
            if isinstance(tool, ClaimTool):
                tool.owner = tool.owner or owner
            # A write may wait seconds for a lock, and other calls go on meanwhile.
            record = await asyncio.to_thread(lambda: tool.run(open_editor()))
        except (TaskpanelError, OSError) as error:
            advice = [words for kind, words in _ADVICE.items() if isinstance(error, kind)]
            return _result(". ".join([str(error), *advice]), is_error=True)
        return _result(json.dumps(record, ensure_ascii=False), is_error=False)

    async def run(server: Server[Any]) -> None:
        loop = asyncio.get_running_loop()
        signal.signal(signal.SIGINT, lambda *_: asyncio.run_coroutine_threadsafe(_exit(), loop))
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    handlers: dict[str, Any] = {"on_list_tools": list_tools, "on_call_tool": call_tool}
    asyncio.run(run(Server("taskpanel", version=version, instructions=_GUIDE, **handlers)))


async def _exit() -> None:
    """Lets the calls under way finish and release their locks, and then ends the process."""
    await asyncio.get_running_loop().shutdown_default_executor()
    # A normal exit would wait for the SDK's thread, which is blocked in a read of stdin.
    os._exit(128 + signal.SIGINT)


def _described(name: str, tool: type[Tool]) -> types.Tool:
    schema = tool.model_json_schema(schema_generator=_PlainSchema)
    description = " ".join(schema.pop("description").split())
    del schema["title"]
    hints = types.ToolAnnotations(read_only_hint=tool.only_reads, open_world_hint=False)
    return types.Tool(name=name, description=description, input_schema=schema, annotations=hints)


def _parsed(name: str, arguments: dict[str, Any]) -> Tool:
    if not (tool := TOOLS.get(name)):
        raise Refused(f"there is no tool {name[:100]}. The tools: {', '.join(TOOLS)}")
    try:
        # Some models send null for each argument that they mean to leave out.
        return tool.model_validate({k: v for k, v in arguments.items() if v is not None})
    except ValidationError as error:
        faults = (f"{str(each['loc'][0])[:100]}: {each['msg']}" for each in error.errors()[:5])
        names = ", ".join(str(field.alias) for field in tool.model_fields.values())
        raise Refused(f"{'; '.join(faults)}. The arguments of {name}: {names}") from None


def _result(text: str, *, is_error: bool) -> types.CallToolResult:
    # Half an emoji, which an agent may have stored, cannot be sent as UTF-8.
    text = text.encode(errors="backslashreplace").decode()
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)
