"""`watch` and `demo` open the panel."""

import math
import os
import shutil
import sys
import time
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from taskpanel.agents.lists.choice import Request
from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.lists.requests import request_for
from taskpanel.agents.model import one_agent_named
from taskpanel.cli import arguments, loading
from taskpanel.cli.lists import print_once
from taskpanel.cli.output import glyphs_for, note
from taskpanel.cli.target import command_meant
from taskpanel.history.archive import History, history_for
from taskpanel.operations.state.seen import SeenMarks
from taskpanel.settings.loading import check_keys
from taskpanel.settings.model import Settings
from taskpanel.store.feed import Timing
from taskpanel.store.follower import Follower
from taskpanel.store.store import Store
from taskpanel.system.processes import is_running

# The first frame is painted before watchdog loads. A rescan then finds what was written meanwhile.
_TIMING = Timing(watch_after=0.1)
# Under `beside`, the agent may have started this many seconds before its panel.
_LAUNCH_SECONDS = 3.0
_LAST_ALERT_SECONDS = 1.5
_TEXTUAL = {
    # At Textual's default of 60 frames a second, a key can wait two frames behind other repaints.
    # Its timer sleeps when nothing has changed, so a higher rate costs nothing.
    "TEXTUAL_FPS": "240",
    # That keyboard mode can drop text from an input method, and we need nothing from it.
    "TEXTUAL_DISABLE_KITTY_KEY": "1",
}


def watch_arguments(parser: ArgumentParser) -> None:
    arguments.add_list_to_read(parser)
    parser.add_argument("--all", action="store_true", help="open the board of every agent")
    about = "only look at this running agent, by its name, id or project"
    parser.add_argument("--agent", metavar="NAME", help=about)
    arguments.add_remote(parser)
    arguments.add_panel_options(parser)
    arguments.add_flags(parser, "--json")
    parser.add_argument("--until-pid", type=int, help=SUPPRESS)
    parser.add_argument("--warning", help=SUPPRESS)
    parser.add_argument("--from-board", action="store_true", help=SUPPRESS)


def watch(options: Namespace) -> int:
    settings = arguments.settings_of(options)
    on_board = options.all or options.remote
    if options.agent is not None and (on_board or arguments.names_list(options)):
        options.parser.error("--agent takes the place of LIST, --dir, --file and --all")
    if on_board and arguments.names_list(options):
        options.parser.error("--all shows every agent, so it takes no LIST, --dir or --file")
    if on_board or options.agent is not None:
        settings = settings._replace(no_reset=True)
    request = Request.for_no_list() if on_board else _request(settings, options)
    if _has_terminal() and not options.json:
        settings = settings._replace(remotes=tuple(arguments.remotes_of(options, settings)))
        opening = {"warning": options.warning, "from_board": options.from_board}
        return _run(request, settings, history_for(settings), **opening)
    if on_board:
        from taskpanel.cli.agents import print_agents

        # This prints once, so it connects only to the hosts that were named.
        options.all_remotes = False
        print_agents(settings, arguments.remotes_of(options, settings), as_json=options.json)
    else:
        print_once(settings, request, as_json=options.json)
    return 0


def _request(settings: Settings, options: Namespace) -> Request:
    request = arguments.request_to_read(settings, options)
    if options.agent is not None:
        from taskpanel.remotes.serving import use_tmux_of

        agent = one_agent_named(Machine(settings).scan().agents, options.agent)
        use_tmux_of([agent])
        SeenMarks().see(agent)
        request = Request(request.cwd, request.project, agent_id=agent.id)
    if pid := options.until_pid:
        request = request._replace(under_pid=pid, under_since=time.time() - _LAUNCH_SECONDS)
    return request


def demo_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="start on the board")
    arguments.add_flags(parser, "--ascii", "--bell")


def demo(options: Namespace) -> int:
    from taskpanel.demo import LIST, simulated_machine

    with simulated_machine(shutil.get_terminal_size().lines) as (settings, project, history):
        settings = settings._replace(ascii=bool(options.ascii), bell=bool(options.bell))
        request = request_for(settings, LIST, cwd=project)
        if _has_terminal():
            shown = Request.for_no_list() if options.all else request
            return _run(shown, settings, history, is_demo=True)
        print_once(settings, request, as_json=False)
        note("This is a demo, with simulated agents.")
        return 0


def _has_terminal() -> bool:
    return os.isatty(0) and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def _run(request: Request, settings: Settings, history: History | None, **opening: Any) -> int:
    """Runs the panel. `opening` has fields of `Opening`, which cannot be imported this early."""
    check_keys(settings)
    on_board = request.means_no_list
    follower = Follower(Store(timing=_TIMING), request, settings, history, all_lists=on_board)
    follower.follow_remotes(settings.remotes)
    with loading(_TEXTUAL):
        from taskpanel.ui.app import PanelApp, run_panel
        from taskpanel.ui.panel import Opening

        if not os.isatty(2):
            # Textual paints on this, so `2>log` would otherwise send the panel to the log.
            setattr(sys, "__stderr__", sys.__stdout__)  # noqa: B010 (typed as final)
        meant = command_meant(request.ref if request.name else None)
        app = PanelApp(follower, glyphs_for(settings), Opening(on_board, meant, **opening))
    follower.start()
    try:
        return run_panel(app, _while_agent_runs(request, settings))
    finally:
        follower.stop()


def _while_agent_runs(request: Request, settings: Settings) -> Callable[[], bool]:
    """Returns a function that says whether the panel should stay open.

    A panel beside an agent closes with it, but first has the time to alert of its end.
    """
    grace = _LAST_ALERT_SECONDS if settings.notify or settings.on_event else 0.0
    closes_at = math.inf

    def should_run() -> bool:
        nonlocal closes_at
        if request.under_pid and not is_running(request.under_pid):
            closes_at = min(closes_at, time.monotonic() + grace)
        return time.monotonic() < closes_at

    return should_run
