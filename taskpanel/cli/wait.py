"""`wait` blocks until a list is complete, or until its agent reaches a given state."""

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Collection
from contextlib import closing
from functools import cache

from taskpanel.agents.lists.choice import FoundBy, Request
from taskpanel.cli import arguments
from taskpanel.cli.following import follower_for, views_of
from taskpanel.cli.output import note
from taskpanel.store.view import ListSnapshot, View
from taskpanel.tasks.source import ListRef
from taskpanel.text import counted

VANISHED, NOT_SEEN, TIMED_OUT = 3, 8, 124
_STATUS_OF_STATE = {"gone": 5, "waiting": 6, "idle": 7}


def wait_arguments(parser: ArgumentParser) -> None:
    arguments.add_list_to_read(parser)
    about = "give up after S seconds"
    parser.add_argument("--timeout", type=arguments.seconds, metavar="S", help=about)
    about = "the list's completion (the default) or its agent's state; may be repeated"
    choices = ["complete", *_STATUS_OF_STATE]
    parser.add_argument("--until", action="append", choices=choices, help=about)
    parser.epilog = (
        "Exits 0 when that is so, 3 if unfinished tasks vanish, 8 if the list's end was not seen,"
        " and 124 on a timeout. With --until complete, each state has its own status:"
        " 5 gone, 6 waiting, 7 idle."
    )


def wait(options: Namespace) -> int:
    settings = arguments.settings_of(options)
    request = arguments.request_to_read(settings, options)
    timeout = math.inf if options.timeout is None else options.timeout
    condition, last = _WaitCondition(request, options.until or ["complete"]), ListSnapshot()
    with closing(views_of(follower_for(settings, request), timeout=timeout)) as views:
        for view in views:
            if (status := condition.verdict(view)) is not None:
                return status
            last = last if view.choice.is_near_miss or view.choice.is_elsewhere else view.snapshot
    note(f"Timed out at {last.done}/{last.total}.")
    return TIMED_OUT


class _WaitCondition:
    """Decides from each view whether `wait` is over, and with which exit status."""

    def __init__(self, request: Request, until: Collection[str]) -> None:
        self._request, self._until = request, until
        self._seen_unfinished: set[ListRef | None] = set()
        self._has_seen_agent = False
        self._say = cache(note)
        """This prints a note, unless it has printed the same one before."""

    def verdict(self, view: View) -> int | None:
        choice = view.choice
        if choice.ref and choice.is_near_miss:
            name = self._request.name
            self._say(f"Waiting for a list named {name} in full, which {choice.ref.name} is not.")
            return None
        wants_complete = "complete" in self._until
        if wants_complete and (status := self._of_list(view)) is not None:
            return status
        # Tasks that have just left may yet prove to have been finished.
        if wants_complete and view.snapshot.awaits_verdict:
            return None
        for state in self._states(view):
            if state in self._until:
                if len(self._until) > 1:
                    note(f"The agent is {state}.")
                return _STATUS_OF_STATE[state] if wants_complete else 0
            if state == "gone":
                self._say("The agent is gone. Still waiting: --until gone would end the wait.")
        return None

    def _states(self, view: View) -> list[str]:
        choice = view.choice
        if choice.agents and not choice.is_elsewhere:
            self._has_seen_agent = True
            return ["idle" if a.waits_in_own_dialog else a.state for a in choice.agents]
        has_no_list = choice.is_elsewhere or (choice.ref is None and not self._request.name)
        if self._has_seen_agent:
            return ["gone"] if has_no_list or choice.state == "gone" else []
        # An old list says nothing of an agent that is only now starting, unless its id was given.
        ref, name = choice.ref, self._request.name
        was_named = ref and (ref == self._request.ref or (name and ref.name.startswith(name)))
        if choice.state == "gone" and was_named:
            return ["gone"]
        if "gone" in self._until:
            self._say("No agent has been seen yet. Waiting for one.")
        return []

    def _of_list(self, view: View) -> int | None:
        snapshot, ref = view.snapshot, view.choice.ref
        if ref and ref.is_file and snapshot.problems:
            self._say(f"{ref.name}: {snapshot.problems[0].reason}. Still waiting.")
        if snapshot.done < snapshot.total and not view.choice.is_elsewhere:
            self._seen_unfinished.add(ref)
        # Some old list that is complete, with no agent here, is not what the caller waits for.
        if view.choice.found_by is FoundBy.RECENT and ref not in self._seen_unfinished:
            return None
        departure = snapshot.departure
        if departure and departure.kind == "lost":
            note(f"{counted(departure.count, 'unfinished task')} vanished.")
            return VANISHED
        if departure and departure.kind == "unseen":
            note("The list was emptied, and its outcome was not seen.")
            return NOT_SEEN
        if snapshot.complete or departure:
            return 0
        if ref and ref.is_plan and ref in self._seen_unfinished and not snapshot.total:
            note("The plan was emptied unfinished.")
            return VANISHED
        return None
