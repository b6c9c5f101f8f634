"""`watch` and `demo`: the panel itself."""

import os
import shutil
import sys
import time
from argparse import SUPPRESS, ArgumentParser, Namespace

from taskpanel.agents.choice import Request
from taskpanel.agents.processes import is_running
from taskpanel.agents.requests import request_for
from taskpanel.cli.arguments import add_flags, add_list, add_panel_options, settings_of
from taskpanel.cli.loading import loading
from taskpanel.cli.output import glyphs_for
from taskpanel.cli.show import print_once
from taskpanel.history.archive import History, history_for
from taskpanel.settings.model import Settings
from taskpanel.store.feed import Timing
from taskpanel.store.follower import Follower
from taskpanel.store.store import Store

# The first frame is painted before watchdog loads. A rescan then finds what was written meanwhile.
_TIMING = Timing(watch_after=0.1)
# How long before its panel an agent under `beside` can have started.
_LAUNCH_SECONDS = 3.0


def watch_arguments(parser: ArgumentParser) -> None:
    add_list(parser)
    parser.add_argument("--all", action="store_true", help="open the board of every agent")
    add_panel_options(parser)
    add_flags(parser, "--json")
    parser.add_argument("--until-pid", type=int, help=SUPPRESS)


def watch(options: Namespace) -> int:
    settings = settings_of(options)
    request = request_for(settings, options.list, options.dir)
    if pid := options.until_pid:
        request = request._replace(under_pid=pid, under_since=time.time() - _LAUNCH_SECONDS)
    if options.json or not _has_terminal():
        print_once(settings, request, as_json=options.json)
        return 0
    return _run(request, settings, history_for(settings))


def demo_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--ascii", "--bell")


def demo(options: Namespace) -> int:
    from taskpanel.demo import simulated_team

    with simulated_team(shutil.get_terminal_size().lines) as (config, name, history):
        settings = Settings(str(config), ascii=bool(options.ascii), bell=bool(options.bell))
        request = request_for(settings, name)
        if _has_terminal():
            return _run(request, settings, history)
        print_once(settings, request, as_json=False)
        return 0


def _has_terminal() -> bool:
    return os.isatty(0) and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def _run(request: Request, settings: Settings, history: History | None) -> int:
    follower = Follower(Store(timing=_TIMING), request, settings, history)
    # At Textual's 60, a key waits up to two frames behind other repaints. Its timer sleeps when
    # nothing has changed, so a higher rate costs nothing.
    os.environ.setdefault("TEXTUAL_FPS", "240")
    with loading():
        from taskpanel.ui.app import PanelApp
        from taskpanel.ui.lifetime import run_panel

        if not os.isatty(2):
            # Textual paints on this, so `2>log` would otherwise send the panel to the log.
            setattr(sys, "__stderr__", sys.__stdout__)  # noqa: B010 (typed as final)
        glyphs = glyphs_for(settings)
        app = PanelApp(follower, read_only=settings.read_only, glyphs=glyphs, bell=settings.bell)
    follower.start()
    try:
        return run_panel(app, lambda: not request.under_pid or is_running(request.under_pid))
    finally:
        follower.stop()
