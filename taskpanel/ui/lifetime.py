"""Runs the app so that it always ends, gives the terminal back, and reports how it ended."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from taskpanel.ui.app import PanelApp

_LOOK_SECONDS = 1.0
# With its terminal gone, Textual can block for ever on its own output queue.
_GRACE_SECONDS = 3.0
_HANGUP = 129


def run_panel(app: PanelApp, goes_on: Callable[[], bool] = lambda: True) -> int:
    """The exit status. The panel also closes, as if by `q`, once `goes_on` is false."""
    # Textual would take these for the pane's size, and they are stale after any split or resize.
    for name in ("COLUMNS", "LINES"):
        os.environ.pop(name, None)
    return asyncio.run(_run(app, goes_on))


async def _run(app: PanelApp, goes_on: Callable[[], bool]) -> int:
    loop = asyncio.get_running_loop()
    ended = threading.Event()
    asked: list[int] = []

    def end(status: int) -> None:
        if not (asked or ended.is_set()):
            asked.append(status)
            loop.call_soon_threadsafe(app.exit)

    def keep_watch() -> None:
        while not (asked or ended.wait(_LOOK_SECONDS)):
            if not os.isatty(sys.stdin.fileno()):
                end(_HANGUP)
            elif not goes_on():
                end(0)
        if not ended.wait(_GRACE_SECONDS):
            app.panel.follower.stop()
            os._exit(asked[0])

    for name in ("SIGTERM", "SIGHUP", "SIGINT"):
        if number := getattr(signal, name, None):
            signal.signal(number, lambda caught, _frame: end(128 + caught))
    threading.Thread(target=keep_watch, name="taskpanel-lifeline", daemon=True).start()
    try:
        await app.run_async(mouse=app.panel.settings.mouse)
    finally:
        app.panel.catching_up.close()
        with suppress(OSError):
            os.write(1, app.signals.close().encode())
        ended.set()
    return app.return_code or (asked[0] if asked else 0)
