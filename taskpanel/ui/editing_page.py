"""The actions that write. Each asks its question, and then saves off the UI thread."""

from functools import partial
from typing import TYPE_CHECKING

from taskpanel.tasks.plain import PlainTask, Status
from taskpanel.text import counted
from taskpanel.ui.page import Page

if TYPE_CHECKING:
    from taskpanel.ui.edits import Edits
    from taskpanel.ui.menu import Option

_STATUSES: dict[str, Status] = {"p": "pending", "i": "in_progress", "c": "completed"}


class EditingPage(Page):
    """List and task are fixed when the key is pressed, so nothing can redirect a save."""

    def current_task(self) -> PlainTask | None:
        raise NotImplementedError

    async def do_new(self) -> None:
        await self._form("New task", None, "subject", "description")

    async def do_edit(self) -> None:
        if task := self._task_or_complaint():
            await self._form(f"Edit task {task.id}", task, "subject", "description")

    async def do_assign(self) -> None:
        if task := self._task_or_complaint():
            await self._form(f"Assign {task.id} {task.subject}", task, "owner")

    async def do_blockers(self) -> None:
        if task := self._task_or_complaint():
            await self._form(f"Task {task.id} waits on", task, "blockers")

    async def do_status(self) -> None:
        if task := self._task_or_complaint():
            edits = self._edits()

            def set_to(status: Status) -> None:
                edits.make(lambda: edits.editor.update(task, status=status))

            options: list[Option] = [
                (key, status.replace("_", " "), partial(set_to, status))
                for key, status in _STATUSES.items()
            ]
            cursor = list(_STATUSES.values()).index(task.status)
            await self._ask(f"Status of {task.id} {task.subject}", options, cursor)

    async def do_delete(self) -> None:
        if task := self._task_or_complaint():
            outcome = "history keeps it" if self.panel.history else "history is off"
            options: list[Option] = [
                ("n", "keep it", lambda: None),
                ("y", f"delete; {outcome}", partial(self._edits().delete, task)),
            ]
            await self._ask(f"Delete {task.id} {task.subject}?", options)

    def do_undo(self) -> None:
        self._edits().undo()

    def do_carry(self) -> None:
        if left := self.panel.view.left_behind:
            edits, memory = self._edits(), self.panel.memory

            def report(count: int) -> str:
                memory.has_dismissed_left_behind = True
                return f"Carried over {counted(count, 'task')}"

            edits.make(lambda: edits.editor.carry_from(left.ref), lambda e: report(len(e.ids)))

    def _task_or_complaint(self) -> PlainTask | None:
        if (task := self.current_task()) is None:
            self.panel.complain("The cursor is on no task")
        return task

    def _edits(self) -> "Edits":
        # What writes loads at the first edit, and not at start-up.
        from taskpanel.ui.edits import Edits

        return Edits(self.panel)

    async def _ask(self, heading: str, options: list["Option"], cursor: int = 0) -> None:
        from taskpanel.ui.menu import Question

        question = Question(self.panel, heading, options)
        question.cursor = cursor
        await self.app.push_screen(question)

    async def _form(self, heading: str, task: PlainTask | None, *fields: str) -> None:
        from taskpanel.ui.draft import Draft
        from taskpanel.ui.form import Form

        await self.app.push_screen(Form(self.panel, heading, Draft(self._edits(), task, fields)))
