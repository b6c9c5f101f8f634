"""`mcp` serves a ledger's task tools to any agent."""

from argparse import ArgumentParser, Namespace

from taskpanel import __version__
from taskpanel.agents.lists.choice import Request
from taskpanel.agents.lists.requests import list_to_write, request_for
from taskpanel.cli.arguments import LIST_TO_WRITE, add_list, settings_of
from taskpanel.cli.output import note
from taskpanel.errors import Refused, TaskpanelError
from taskpanel.settings.model import Settings

_NEEDS_EXTRA = (
    "this needs the extra agent-taskpanel[mcp]. In taskpanel's checkout, run one of: "
    "uv tool install --force '.[mcp]'; pipx install --force '.[mcp]'; pip install '.[mcp]'"
)


def mcp_arguments(parser: ArgumentParser) -> None:
    add_list(parser, "--list", LIST_TO_WRITE)
    parser.add_argument("--owner", metavar="NAME", help="the default owner of a claim")


def mcp(options: Namespace) -> None:
    settings = settings_of(options)
    _serve(settings, request_for(settings, options.list, options.dir), options.owner)


def _serve(settings: Settings, request: Request, owner: str | None) -> None:
    try:
        from taskpanel.mcp.server import serve
    except ImportError as error:
        raise TaskpanelError(f"{_NEEDS_EXTRA} ({error})") from None
    from taskpanel.history.archive import history_for
    from taskpanel.mcp.tools import ToolContext
    from taskpanel.operations.edits.editor import editor_outside_panel

    def open_context() -> ToolContext:
        # Find the list at each call, since a team's list may appear after the server starts.
        ref = list_to_write(settings, request)
        editor = editor_outside_panel(ref, settings, history_for(settings), by_user=False)
        return ToolContext(editor, owner)

    try:
        open_context()
    except Refused as refusal:
        # Agents hide the stderr of a server that exits, but they show a tool's error. So keep
        # serving.
        note(f"taskpanel: every call will fail: {refusal}")
    serve(open_context, __version__)
