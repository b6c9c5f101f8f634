"""Runs the panel's edits off the UI thread, reports them, and keeps the last one for undo."""

from collections.abc import Callable, Sequence

from taskpanel.errors import TaskpanelError
from taskpanel.operations.edits.edit import Edit
from taskpanel.operations.edits.editor import ListEditor
from taskpanel.tasks.plain import PlainTask
from taskpanel.ui.panel import Panel


class Edits:
    def __init__(self, panel: Panel) -> None:
        """Prepare to edit the list that is shown now."""
        known = panel.view.choice.list
        assert known
        self.editor = ListEditor(known, panel.settings, panel.history)
        self._panel, self._memory = panel, panel.memory

    def make(
        self,
        work: Callable[[], Edit],
        report: Callable[[Edit], str] = lambda _: "",
        deleting: Sequence[str] = (),
    ) -> None:
        def failed(error: TaskpanelError) -> None:
            self._memory.expect_to_stay(deleting)
            self._panel.complain(error)

        self._memory.expect_to_go(deleting)
        self._panel.attempt(work, lambda edit: self.note(edit, report(edit)), failed)

    def note(self, edit: Edit, report: str) -> None:
        if edit.before != edit.after:
            self._memory.last_edit = edit
        if report:
            self._panel.say(report, self.editor.ref)

    def delete(self, task: PlainTask) -> None:
        report = f"Deleted task {task.id}{self._panel.keymap.offer(', {} undoes it', 'undo')}"
        self.make(lambda: self.editor.delete(task), lambda _: report, [task.id])

    def undo(self) -> None:
        edit, self._memory.last_edit = self._memory.last_edit, None
        if edit is None:
            return
        added = [each for each in edit.ids if each not in edit.before]

        def failed(error: TaskpanelError) -> None:
            self._memory.expect_to_stay(added)
            self._memory.last_edit = self._memory.last_edit or edit
            self._panel.complain(f"Not undone: {error}")

        self._memory.expect_to_go(added)
        self._panel.attempt(
            lambda: self.editor.undo(edit),
            lambda _: self._panel.say("Undone", self.editor.ref),
            failed,
        )
