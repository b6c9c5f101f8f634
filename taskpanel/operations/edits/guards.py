"""Holds the checks that refuse a change."""

from collections.abc import Mapping

from taskpanel.agents.lists.choice import Choice, FoundBy
from taskpanel.errors import Refused
from taskpanel.settings.model import Settings
from taskpanel.tasks.plain import PlainTask

READ_ONLY = "This list is read-only"


class Replaced(Refused):
    """The id now belongs to a different task from the one that the user saw."""


class ChangedMeanwhile(Refused):
    """The change would overwrite text that the user has not seen."""

    def __init__(self, present: PlainTask, fields: tuple[str, ...]) -> None:
        names = " and ".join(fields).replace("_", " ")
        super().__init__(f"the {names} of task {present.id} changed meanwhile")
        self.present = present
        """The task as it is now. To overwrite it anyway, repeat the call with this task."""
        self.fields = fields


def why_read_only(
    choice: Choice, writable: bool, settings: Settings, pick_key: str | None = None
) -> str | None:
    """Say why the list that a panel shows may not be edited, or return None if it may.

    `writable` comes from the list's source. `pick_key` is the key that opens the list picker.
    """
    advice = f"pick it with {pick_key} to edit it" if pick_key else "pick it to edit it"
    if choice.ref is None:
        return "There is no list yet"
    if settings.read_only or not writable or not choice.ref.is_writable:
        return READ_ONLY
    if choice.is_elsewhere:
        return f"This list is another project's: {advice}"
    if choice.found_by in (FoundBy.GUESS, FoundBy.RECENT) or choice.is_near_miss:
        return f"This list is a guess: {advice}"
    return None


def refuse_unless_as_seen(
    seen: PlainTask, present: PlainTask, saving: Mapping[str, object]
) -> None:
    """Raise if the task was replaced, or if a field to be saved has changed since it was seen.

    `saving` has the new value of each field that is to be overwritten.
    """
    # A task file has no creation time, so only the text tells a renamed task from a new one.
    is_renamed = present.subject != seen.subject
    if is_renamed and not (seen.description and seen.description == present.description):
        raise Replaced(f"task {seen.id} is now another task: {present.subject[:200]}")
    overwritten = tuple(
        name
        for name, new in {"subject": seen.subject, **saving}.items()
        if (getattr(present, name) or "") not in (getattr(seen, name) or "", new)
    )
    if overwritten:
        raise ChangedMeanwhile(present, overwritten)
