"""The panel's edits, and the form in which the user adds or edits a task."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import ClassVar

from rich.cells import cell_len
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Region
from textual.widgets import Input, Static, TextArea

from taskpanel.errors import NotFound, TaskpanelError
from taskpanel.layout.line import clipped, plain, span
from taskpanel.ledger.changes import Edit, TaskChanges
from taskpanel.operations.edits.editor import ChangedMeanwhile, ListEditor, Replaced
from taskpanel.tasks.markdown import parse_checklist
from taskpanel.tasks.plain import PlainTask, Status
from taskpanel.text import clean, counted, editable
from taskpanel.ui.menu import Question
from taskpanel.ui.page import PanelScreen
from taskpanel.ui.panel import Panel

_QUOTED = 200
_STATUSES: dict[str, Status] = {"p": "pending", "i": "in_progress", "c": "completed"}
_PLACEHOLDERS = {
    "subject": "Subject",
    "owner": "Owner (empty releases it)",
    "blockers": "Task ids (empty for none)",
}


class Edits:
    """Edits the list that was on show at the key press, so that no other list gets the save.

    It runs each edit off the UI thread, reports it, and keeps the last one for undo.
    """

    def __init__(self, panel: Panel) -> None:
        assert panel.view.choice.list
        self.editor = ListEditor(panel.view.choice.list, panel.settings, panel.history)
        self.panel, self._memory = panel, panel.memory

    def screen_for(self, action: str, task: PlainTask) -> PanelScreen:
        """Returns the form or the question with which this action on a task begins."""
        panel, named = self.panel, f"{task.id} {task.subject}"
        if action == "edit":
            return Form(self, f"Edit task {task.id}", task, "subject", "description")
        if action == "assign":
            return Form(self, f"Assign {named}", task, "owner")
        if action == "blockers":
            return Form(self, f"Task {task.id} is blocked by", task, "blockers")
        if action == "status":
            options = [
                (key, status.replace("_", " "), partial(self._set_status, task, status))
                for key, status in _STATUSES.items()
            ]
            cursor = list(_STATUSES.values()).index(task.status)
            return Question(panel, f"Status of {named}", options, cursor)
        outcome = "history keeps it" if panel.history else "history is off"
        delete = "y", f"delete; {outcome}", partial(self._delete, task)
        return Question(panel, f"Delete {named}?", [("n", "keep it", lambda: None), delete])

    def note(self, edit: Edit, report: str = "") -> None:
        if edit.before != edit.after:
            self._memory.last_edit = edit
        if report:
            self.panel.say(report, self.editor.ref)

    def carry(self) -> None:
        def carried(edit: Edit) -> None:
            self._memory.has_dismissed_left_behind = True
            self.note(edit, f"Carried over {counted(len(edit.ids), 'task')}")

        if left := self.panel.view.left_behind:
            self.panel.attempt(partial(self.editor.carry_from, left.ref), carried)

    def undo(self) -> None:
        edit, self._memory.last_edit = self._memory.last_edit, None
        assert edit
        added = [each for each in edit.ids if each not in edit.before]

        def failed(error: TaskpanelError) -> None:
            self._memory.last_edit = self._memory.last_edit or edit
            self._not_deleted(added, f"Not undone: {error}")

        self._memory.deleted_here |= dict.fromkeys(added, False)
        undo = partial(self.editor.undo, edit)
        self.panel.attempt(undo, lambda _: self.panel.say("Undone", self.editor.ref), failed)

    def _set_status(self, task: PlainTask, status: Status) -> None:
        self.panel.attempt(lambda: self.editor.update(task, status=status), self.note)

    def _delete(self, task: PlainTask) -> None:
        report = f"Deleted task {task.id}{self.panel.keymap.offer(', {} undoes it', 'undo')}"
        done, failed = partial(self.note, report=report), partial(self._not_deleted, [task.id])
        self._memory.deleted_here[task.id] = False
        self.panel.attempt(partial(self.editor.delete, task), done, failed)

    def _not_deleted(self, ids: list[str], trouble: object) -> None:
        for task_id in ids:
            self._memory.deleted_here.pop(task_id, None)
        self.panel.complain(trouble)


class Form(PanelScreen):
    """A form stays open until its text is saved or discarded, so a failed save loses nothing."""

    CSS_PATH = "form.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "save"),
        Binding("escape", "leave", priority=True),
        # This has priority, so that text typed straight after Tab goes to the next field.
        Binding("tab,shift+tab", "app.focus_next", priority=True),
    ]
    hold = "a form is open"

    def __init__(self, edits: Edits, heading: str, task: PlainTask | None, *fields: str) -> None:
        super().__init__(edits.panel)
        self._edits, self._edited = edits, task
        """The task as the user last saw it, or None for a new task."""
        title = clipped(span(heading), self.panel.app.size.width - 2, self.glyphs.ellipsis)
        self._heading = Static(Content(plain(title)), id="heading")
        self._editors = {name: _editor(name, _text(task, name)) for name in fields}
        # The fields show cleaned text, so edits are compared with that and not with the file.
        self._saved_texts = self._texts_at_message = self._texts()
        self._may_discard: dict[str, str] | None = None
        self._is_saving = False
        self._message = Static(id="message")

    def compose(self) -> ComposeResult:
        yield self._heading
        yield from self._editors.values()
        yield self._message

    def on_mount(self) -> None:
        self._show_hints()
        self.set_focus(self.query_one(Input))

    def on_resize(self) -> None:
        # Textual brings the cursor into view only when it moves, and it starts at the text's end.
        editor = self.query_one(Input)
        cursor = Region(cell_len(editor.value[: editor.cursor_position]), 0, 1, 1)
        self.call_after_refresh(editor.scroll_to_region, cursor, animate=False, force=True)

    def lets_quit(self) -> bool:
        while not self.is_active:
            self.app.pop_screen()
        return self._agrees_to_discard("^C again quits")

    def action_leave(self) -> None:
        def leave() -> None:
            if self._agrees_to_discard("esc again discards it"):
                self.close()

        # Queue this behind the keys that the field has not handled yet.
        (self.focused or self).call_later(leave)

    async def take_paste(self, text: str) -> bool:
        """Takes a paste of several lines, of which a one-line field would keep only the first.

        For a new task, it offers to import a checklist. It returns False for any other paste.
        """
        field, text = self.focused, editable(text)
        if not (isinstance(field, Input) and "\n" in text):
            return False
        try:
            may_import = self._edited is None and not self._is_saving
            items, left_out, *_ = parse_checklist(text) if may_import else ((), ())
        except TaskpanelError as error:
            self._warn(f"Not pasted: {error}")
            return True
        if len(items) < 2:
            self._paste_lines(field, text)
            return True
        omitted = f", leaving out {counted(len(left_out), 'other line')}" if left_out else ""
        options = [
            ("y", f"add {len(items)} tasks{omitted}", partial(self._import, text, False)),
            ("c", "add them, each blocked by the last", partial(self._import, text, True)),
            ("o", "make it one task", partial(self._paste_lines, field, text)),
        ]
        heading = f"Add a checklist of {len(items)}?"
        await self.app.push_screen(Question(self.panel, heading, options))
        return True

    @on(Input.Submitted)
    def action_save(self) -> None:
        texts = self._texts()
        edited = [name for name, text in texts.items() if text != self._saved_texts[name]]
        if self._edited and not (edited or self._is_saving):
            self.close()
        elif self._begin_saving():
            work = partial(self._write, texts, edited)
            self.panel.attempt(work, partial(self._saved, texts), self._failed)

    @on(Input.Changed)
    @on(TextArea.Changed)
    def _take_change(self) -> None:
        if self._texts() != self._texts_at_message:
            self._may_discard = None
            self._show_hints()

    def _show_hints(self) -> None:
        save = "^S save  tab next" if len(self._editors) > 1 else f"{self.glyphs.enter} save"
        self._texts_at_message = self._texts()
        self._message.remove_class("failed").update(Content(f"{save}  esc back"))

    def _warn(self, text: str) -> None:
        self._texts_at_message = self._texts()
        self._message.add_class("failed").update(Content(f"! {clean(text)}"))

    def _texts(self) -> dict[str, str]:
        return {
            name: editor.value.strip() if isinstance(editor, Input) else editor.text
            for name, editor in self._editors.items()
        }

    def _agrees_to_discard(self, how: str) -> bool:
        if (texts := self._texts()) in (self._saved_texts, self._may_discard):
            return True
        self._may_discard = texts
        self._warn(f"Not saved yet: {how}, ^S saves")
        return False

    def _paste_lines(self, field: Input, text: str) -> None:
        """Puts the first line in `field`, and the rest in the description if the form has one."""
        description = self._editors.get("description")
        first, _, rest = text.strip("\n").partition("\n")
        field.replace(clean(first if description else text.strip()), *sorted(field.selection))
        if rest and isinstance(description, TextArea):
            description.insert(f"\n{rest}" if description.text else rest, description.document.end)

    def _begin_saving(self) -> bool:
        was_saving, self._is_saving = self._is_saving, True
        self._message.remove_class("failed").update(Content("Saving"))
        return not was_saving

    def _import(self, text: str, chain: bool) -> None:
        def imported(edit: Edit) -> None:
            report = f"Added {counted(len(edit.ids), 'task')}"
            self._edits.note(edit, report)
            self._close_unless_changed(f"{report}. What you typed is not saved yet")

        if self._begin_saving():
            work = partial(self._edits.editor.import_checklist, text, chain=chain)
            self.panel.attempt(work, imported, self._failed)

    def _write(self, texts: Mapping[str, str], edited: Collection[str]) -> Edit:
        """Creates the task, or saves its edited fields. It blocks, so it runs on a thread."""
        editor, task = self._edits.editor, self._edited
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

    def _saved(self, texts: dict[str, str], edit: Edit) -> None:
        self._edits.note(edit, "" if self._edited else f"Added task {edit.task.id}")
        self._edited, self._saved_texts = edit.task, texts
        if self.is_attached:
            self._heading.update(Content(f"Edit task {edit.task.id}"))
        self._close_unless_changed("Saved, but for what you typed meanwhile")

    def _close_unless_changed(self, warning: str) -> None:
        self._is_saving = False
        if not self.is_active:
            return
        if self._texts() == self._saved_texts:
            self.close()
        else:
            self._warn(warning)

    def _failed(self, error: TaskpanelError) -> None:
        self._is_saving = False
        if self.is_active:
            self._warn(f"Not saved: {error}{self._prepare_retry(error)}")
        else:
            self.panel.complain(f"Not saved: {error}")

    def _prepare_retry(self, error: TaskpanelError) -> str:
        """Lets the next save overwrite the other change, or add the task anew, and says so."""
        if (seen := self._edited) and isinstance(error, ChangedMeanwhile):
            present = self._edited = error.present
            field = self._editors.get("description")
            has_grown = present.description.startswith(seen.description)
            if error.fields == ("description",) and has_grown and isinstance(field, TextArea):
                addition = present.description.removeprefix(seen.description)
                addition = addition if addition[:1].isspace() else f"\n{addition}"
                field.insert(editable(addition), field.document.end)
                return ". The addition is now in your text: save again."
            now = "; ".join(_text(present, name)[:_QUOTED] for name in error.fields)
            return f". Save again to go ahead. It is now: {now}"
        if isinstance(error, Replaced | NotFound) and "subject" in self._editors:
            self._edited = None
            return ". Save again to add yours as a new task."
        return ""


def _editor(name: str, text: str) -> Input | TextArea:
    editor: Input | TextArea
    if name in _PLACEHOLDERS:
        # An owner is usually replaced whole, while a subject is usually amended.
        text = clean(text) + " " * (name == "blockers" and text != "")
        editor = Input(text, _PLACEHOLDERS[name], compact=True, select_on_focus=name == "owner")
    else:
        editor = TextArea(
            editable(text), compact=True, highlight_cursor_line=False, placeholder="Description"
        )
    editor.cursor_blink = False
    return editor


def _text(task: PlainTask | None, field: str) -> str:
    if task and field == "blockers":
        return " ".join(task.blocked_by)
    return getattr(task, field, "") or ""
