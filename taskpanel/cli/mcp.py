"""`mcp`: a ledger's task tools for any agent."""

from argparse import ArgumentParser, Namespace

from taskpanel import __version__
from taskpanel.agents.choice import Request
from taskpanel.agents.requests import list_to_write, request_for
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
    from taskpanel.mcp.tools import Desk
    from taskpanel.operations.editor import editor_outside_panel

    def open_desk() -> Desk:
        # For each call, as `task` would: a team's list may appear after we start.
        ref = list_to_write(settings, request)
        editor = editor_outside_panel(ref, settings, history_for(settings), by_user=False)
        return Desk(editor, owner)

    try:
        open_desk()
    except Refused as refusal:
        # Agents hide the last words of a server that exits. As a tool's error, they are seen.
        note(f"taskpanel: every call will fail: {refusal}")
    serve(open_desk, __version__)
