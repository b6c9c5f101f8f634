"""Serves the task tools through the official MCP SDK."""

import asyncio
import json
import os
import signal
from collections.abc import Callable
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic import ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import NullableSchema

from taskpanel.errors import LockBusy, NotFound, Refused, TaskpanelError
from taskpanel.mcp.tools import TOOLS, Tool, ToolContext

_INSTRUCTIONS = (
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


def server_for(open_context: Callable[[], ToolContext], version: str) -> Server[Any]:
    """Build the server.

    `open_context` runs for each tool call, and if it raises, that call fails.
    """

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(*each) for each in TOOLS.items()])

    async def call_tool(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            tool = _parsed(params.name, params.arguments or {})
            # A write may wait seconds for a lock, and other calls go on meanwhile.
            record = await asyncio.to_thread(lambda: tool.run(open_context()))
        except (TaskpanelError, OSError) as error:
            advice = [words for kind, words in _ADVICE.items() if isinstance(error, kind)]
            return _result(". ".join([str(error), *advice]), is_error=True)
        return _result(json.dumps(record, ensure_ascii=False), is_error=False)

    return Server(
        "taskpanel",
        version=version,
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def serve(open_context: Callable[[], ToolContext], version: str) -> None:
    """Serve on stdin and stdout until the client closes them, or SIGINT arrives."""

    async def run(server: Server[Any]) -> None:
        loop = asyncio.get_running_loop()
        signal.signal(signal.SIGINT, lambda *_: asyncio.run_coroutine_threadsafe(_exit(), loop))
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    asyncio.run(run(server_for(open_context, version)))


async def _exit() -> None:
    """Let the calls under way finish and release their locks, and then end the process."""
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
