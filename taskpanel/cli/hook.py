"""`hook` tells Claude Code of the user's edits. It always exits 0, so as not to stop the agent."""

import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import NoReturn

from taskpanel.errors import Refused
from taskpanel.ledger.finding import config_folder
from taskpanel.operations.edits.notes import message_about, take_news
from taskpanel.text import clean
from taskpanel.vendors.claude.hook import MAX_CALL_BYTES, caller_of, hook_call


def hook_arguments(parser: ArgumentParser) -> None:
    parser.set_defaults(on_usage_error=_give_up)


def hook(options: Namespace) -> None:
    # The hook loads no settings, so a mistake in the settings file cannot silence it.
    try:
        _answer(options.config_dir)
    except (Exception, KeyboardInterrupt) as error:
        _give_up(str(error))


def _answer(config_dir: str | None) -> None:
    if sys.stdin.isatty():
        raise Refused("Claude Code runs this, from the hooks in its settings.json")
    if not (call := hook_call(sys.stdin.buffer.read(MAX_CALL_BYTES + 1))):
        return
    caller = caller_of(call, config_folder(config_dir))
    news = take_news(caller.list, caller.name, caller.started, caller.marks)
    if news and (message := message_about(caller.list, news)):
        print(call.answer(message), flush=True)


def _give_up(message: str) -> NoReturn:
    """Print the message and exit 0.

    Status 1 would show an error at each of the agent's steps, and 2 would block the prompt.
    """
    with suppress(OSError):
        os.write(2, f"taskpanel hook: {clean(message)}\n".encode(errors="replace"))
    try:
        sys.stdout.flush()
    except OSError:
        # Discard the unwritten output, or the flush at exit would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(0)
