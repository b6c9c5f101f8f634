"""`hook` tells Claude Code of the user's edits. It always exits 0, so as not to stop the agent."""

import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import NoReturn

from taskpanel.cli import flush_output
from taskpanel.errors import Refused
from taskpanel.ledger.finding import config_folder
from taskpanel.operations.edits.notes import message_about, take_untold_edits
from taskpanel.text import clean
from taskpanel.vendors.claude.hook import MAX_CALL_BYTES, caller_of, hook_call


def hook_arguments(parser: ArgumentParser) -> None:
    parser.set_defaults(on_usage_error=_give_up)


def hook(options: Namespace) -> None:
    # The hook loads no settings, so a mistake in the settings file cannot silence it.
    try:
        if sys.stdin.isatty():
            raise Refused("Claude Code runs this, from the hooks in its settings.json")
        if call := hook_call(sys.stdin.buffer.read(MAX_CALL_BYTES + 1)):
            caller = caller_of(call, config_folder(options.config_dir))
            news = take_untold_edits(caller.list, caller.name, caller.started, caller.marks)
            if news and (message := message_about(caller.list, news)):
                print(call.answer(message), flush=True)
    except (Exception, KeyboardInterrupt) as error:
        _give_up(str(error))


def _give_up(message: str) -> NoReturn:
    """Exits 0: status 1 would show an error at each step, and 2 would block the agent's prompt."""
    with suppress(OSError):
        os.write(2, f"taskpanel hook: {clean(message)}\n".encode(errors="replace"))
    with suppress(OSError):
        flush_output()
    sys.exit(0)
