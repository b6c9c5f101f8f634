"""The keys that write: each asks its question, then saves off the UI thread."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from taskpanel.errors import Refused
from taskpanel.ledger.task import Status, Task
from taskpanel.store.actions import writer_for
from taskpanel.store.types import Place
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
            place = panel.actions.place_to_edit(panel.view)
        except Refused as refusal:
            panel.complain(str(refusal))
            return
        if key == "n":
            await self._form("New task", {"subject": "", "description": ""}, partial(_add, place))
        elif entry := panel.view.snapshot.board.get(task_id or ""):
            ask = {"e": self._edit, "s": self._set_status, "o": self._assign, "x": self._delete}
            await ask[key](place, entry.task)

    async def _form(
        self, heading: str, fields: dict[str, str], save: Callable[[dict[str, str]], str | None]
    ) -> None:
        # Textual's text editor loads here, and not at start-up.
        from taskpanel.ui.form import Form

        await self._panel.push_screen(Form(self._panel, heading, fields, save))

    async def _edit(self, place: Place, task: Task) -> None:
        fields = {"subject": task.subject, "description": task.description}
        await self._form(f"Edit task {task.id}", fields, partial(_change, place, task))

    async def _assign(self, place: Place, task: Task) -> None:
        heading = f"Assign {task.id} {task.subject}"
        await self._form(heading, {"owner": task.owner or ""}, partial(_change, place, task))

    async def _set_status(self, place: Place, task: Task) -> None:
        def set_to(status: Status) -> None:
            self._panel.attempt(lambda: writer_for(place).update(task.id, status=status))

        options: list[Option] = [
            (key, status.replace("_", " "), partial(set_to, status))
            for key, status in _STATUSES.items()
        ]
        question = Question(self._panel.glyphs, f"Status of {task.id} {task.subject}", options)
        question.cursor = list(_STATUSES.values()).index(task.status)
        await self._panel.push_screen(question)

    async def _delete(self, place: Place, task: Task) -> None:
        panel = self._panel

        def delete() -> None:
            panel.deleted_here = task.id
            panel.attempt(
                partial(panel.actions.delete, place, task.id),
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


def _add(place: Place, edited: dict[str, str]) -> str:
    subject, description = edited.get("subject", ""), edited.get("description", "")
    return f"Added task {writer_for(place).create(subject, description=description).id}"


def _change(place: Place, task: Task, edited: dict[str, str]) -> None:
    if edited:
        writer_for(place).update(
            task.id,
            subject=edited.get("subject"),
            description=edited.get("description"),
            owner=edited.get("owner"),
        )
