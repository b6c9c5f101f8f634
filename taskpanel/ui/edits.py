"""The keys that write: each asks its question, then saves off the UI thread."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from taskpanel.agents.model import ListRef
from taskpanel.errors import Refused
from taskpanel.operations.tasks import writer_for
from taskpanel.tasks.plain import PlainTask, Status
from taskpanel.ui.menu import Option, Question

if TYPE_CHECKING:
    from taskpanel.ui.app import PanelApp

EDIT_KEYS = {
    "n": "new task",
    "e": "edit subject and description",
    "s": "set the status",
    "o": "assign or release",
    "x": "delete, to history first",
}
_STATUSES: dict[str, Status] = {"p": "pending", "i": "in_progress", "c": "completed"}


class Edits:
    """The list is fixed when a key is pressed, so a panel that moves on cannot redirect a save."""

    def __init__(self, panel: "PanelApp") -> None:
        self._panel = panel

    async def begin(self, key: str, task_id: str | None) -> None:
        panel = self._panel
        try:
            ref = panel.actions.place_to_edit(panel.view)
        except Refused as refusal:
            panel.complain(str(refusal))
            return
        if key == "n":
            await self._form("New task", {"subject": "", "description": ""}, partial(_add, ref))
        elif entry := panel.view.snapshot.table.get(task_id or ""):
            ask = {"e": self._edit, "s": self._set_status, "o": self._assign, "x": self._delete}
            await ask[key](ref, entry.task)

    async def _form(
        self, heading: str, fields: dict[str, str], save: Callable[[dict[str, str]], str | None]
    ) -> None:
        # Textual's text editor loads here, and not at start-up.
        from taskpanel.ui.form import Form

        await self._panel.push_screen(Form(self._panel, heading, fields, save))

    async def _edit(self, ref: ListRef, task: PlainTask) -> None:
        fields = {"subject": task.subject, "description": task.description}
        await self._form(f"Edit task {task.id}", fields, partial(_change, ref, task))

    async def _assign(self, ref: ListRef, task: PlainTask) -> None:
        heading = f"Assign {task.id} {task.subject}"
        await self._form(heading, {"owner": task.owner or ""}, partial(_change, ref, task))

    async def _set_status(self, ref: ListRef, task: PlainTask) -> None:
        def set_to(status: Status) -> None:
            self._panel.attempt(lambda: writer_for(ref).update(task.id, status=status))

        options: list[Option] = [
            (key, status.replace("_", " "), partial(set_to, status))
            for key, status in _STATUSES.items()
        ]
        question = Question(self._panel.glyphs, f"Status of {task.id} {task.subject}", options)
        question.cursor = list(_STATUSES.values()).index(task.status)
        await self._panel.push_screen(question)

    async def _delete(self, ref: ListRef, task: PlainTask) -> None:
        panel = self._panel

        def delete() -> None:
            panel.deleted_here = task.id
            panel.attempt(
                partial(panel.actions.delete, ref, task.id),
                lambda _: panel.say(f"Deleted task {task.id}"),
            )

        outcome = "history keeps it" if panel.follower.history else "for good: history is off"
        options: list[Option] = [
            ("n", "keep it", lambda: None),
            ("y", f"delete; {outcome}", delete),
        ]
        await panel.push_screen(
            Question(panel.glyphs, f"Delete {task.id} {task.subject}?", options)
        )


def _add(ref: ListRef, edited: dict[str, str]) -> str:
    subject, description = edited.get("subject", ""), edited.get("description", "")
    return f"Added task {writer_for(ref).create(subject, description=description).id}"


def _change(ref: ListRef, task: PlainTask, edited: dict[str, str]) -> None:
    if edited:
        writer_for(ref).update(
            task.id,
            subject=edited.get("subject"),
            description=edited.get("description"),
            owner=edited.get("owner"),
        )
