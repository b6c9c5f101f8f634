"""`watch` and `demo`: the panel itself."""

import os
import shutil
import sys
from argparse import Namespace

from taskpanel.agent.finder import Finder
from taskpanel.agents.processes import is_running
from taskpanel.cli.loading import loading
from taskpanel.cli.output import glyphs_for
from taskpanel.cli.show import print_choice, show
from taskpanel.cli.target import request_for
from taskpanel.history.archive import History
from taskpanel.store.feed import Timing
from taskpanel.store.follower import Follower

# The first frame is painted before watchdog loads. A rescan then finds what was written meanwhile.
_TIMING = Timing(watch_after=0.1)


def watch(options: Namespace) -> int:
    if options.json or not _has_terminal():
        show(options)
        return 0
    history = None if options.no_history else History()
    resets = not (options.no_reset or options.read_only)
    return _run(
        Follower(request_for(options), history=history, reset=resets, timing=_TIMING), options
    )


def demo(options: Namespace) -> int:
    from taskpanel.demo import simulated_team

    options = Namespace(**vars(options), read_only=False, until_pid=None, json=False)
    with simulated_team(shutil.get_terminal_size().lines) as (request, history):
        if _has_terminal():
            return _run(Follower(request, history=history, reset=True), options)
        print_choice(Finder(request).choose(), options)
        return 0


def _has_terminal() -> bool:
    return os.isatty(0) and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def _run(follower: Follower, options: Namespace) -> int:
    # At Textual's 60, a key waits up to two frames behind other repaints. Its timer sleeps when
    # nothing has changed, so a higher rate costs nothing.
    os.environ.setdefault("TEXTUAL_FPS", "240")
    with loading():
        from taskpanel.ui.app import PanelApp
        from taskpanel.ui.lifetime import run_panel

        if not os.isatty(2):
            # Textual paints on this, so `2>log` would otherwise send the panel to the log.
            setattr(sys, "__stderr__", sys.__stdout__)  # noqa: B010 (typed as final)
        glyphs = glyphs_for(options)
        app = PanelApp(follower, read_only=options.read_only, glyphs=glyphs, bell=options.bell)
    follower.start()
    try:
        return run_panel(app, lambda: not options.until_pid or is_running(options.until_pid, ""))
    finally:
        follower.stop()
