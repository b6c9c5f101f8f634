"""What a form's texts mean for a task, from one try at saving them to the next."""

from collections.abc import Collection, Mapping, Sequence

from taskpanel.errors import NotFound, TaskpanelError
from taskpanel.ledger.changes import TaskChanges
from taskpanel.operations.edit import Edit
from taskpanel.operations.guards import ChangedMeanwhile, Replaced
from taskpanel.tasks.plain import PlainTask
from taskpanel.ui.edits import Edits

_QUOTED = 200


def _text(task: PlainTask | None, field: str) -> str:
    if task and field == "blockers":
        return " ".join(task.blocked_by)
    return getattr(task, field, "") or ""


class Draft:
    def __init__(self, edits: Edits, task: PlainTask | None, fields: Sequence[str]) -> None:
        self.edits = edits
        self.task = task
        """As the user last saw it, or None for one that is yet to be made."""
        self.texts = {field: _text(task, field) for field in fields}

    def save(self, texts: Mapping[str, str], edited: Collection[str]) -> Edit:
        """Off the UI thread."""
        editor, task = self.edits.editor, self.task
        if task is None:
            return editor.create(texts["subject"], description=texts["description"])
        new = {field: texts[field] for field in edited}
        changes = TaskChanges(
            subject=new.get("subject"), description=new.get("description"), owner=new.get("owner")
        )
        if "blockers" in new:
            ids = [each.removeprefix("#") for each in new["blockers"].replace(",", " ").split()]
            changes["add_blocked_by"] = [each for each in ids if each not in task.blocked_by]
            changes["remove_blocked_by"] = [each for each in task.blocked_by if each not in ids]
        return editor.update(task, **changes)

    def saved(self, edit: Edit) -> None:
        self.edits.note(edit, "" if self.task else f"Added task {edit.task.id}")
        self.task = edit.task

    def refused(self, error: TaskpanelError) -> tuple[str, str]:
        """What saving again would do, and any text to add to the description."""
        seen = self.task
        if seen and isinstance(error, ChangedMeanwhile):
            present = self.task = error.present
            if error.fields == ("description",) and present.description.startswith(
                seen.description
            ):
                addition = present.description.removeprefix(seen.description)
                addition = addition if addition[:1].isspace() else f"\n{addition}"
                return "The addition is now in your text: save again.", addition
            now = "; ".join(_text(present, field)[:_QUOTED] for field in error.fields)
            return f"Save again to go ahead. It is now: {now}", ""
        if isinstance(error, Replaced | NotFound) and "subject" in self.texts:
            self.task = None
            return "Save again to add yours as a new task.", ""
        return "", ""
