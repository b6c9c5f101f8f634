"""The panel's edits, and the form in which the user adds or edits a task."""

from collections.abc import Callable, Collection, Mapping, Sequence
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
from taskpanel.tasks.plain import PlainTask
from taskpanel.text import clean, counted, editable
from taskpanel.ui.menu import Option, Question
from taskpanel.ui.page import PanelScreen
from taskpanel.ui.panel import Panel


class Edits:
    """Runs edits off the UI thread, reports them, and keeps the last one for undo."""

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


_QUOTED = 200
_PLACEHOLDERS = {
    "subject": "Subject",
    "owner": "Owner (empty releases it)",
    "blockers": "Task ids (empty for none)",
}


def _text(task: PlainTask | None, field: str) -> str:
    if task and field == "blockers":
        return " ".join(task.blocked_by)
    return getattr(task, field, "") or ""


class Draft:
    """Turns a form's texts into a change to a task, and adapts when a save is refused."""

    def __init__(self, edits: Edits, task: PlainTask | None, fields: Sequence[str]) -> None:
        self.edits = edits
        self.task = task
        """This is the task as the user last saw it, or None for a new task."""
        self.texts = {field: _text(task, field) for field in fields}

    def save(self, texts: Mapping[str, str], edited: Collection[str]) -> Edit:
        """Create the task, or save its edited fields. It blocks, so keep it off the UI thread."""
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
        """Return advice on a refused save, and any text to append to the description.

        It also updates `task`, so that saving again overwrites the other change, or adds a new task
        if the old one is gone.
        """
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

    def __init__(self, panel: Panel, heading: str, draft: Draft) -> None:
        super().__init__(panel)
        title = plain(clipped(span(heading), panel.app.size.width - 2, panel.glyphs.ellipsis))
        self._heading, self._draft = Static(Content(title), id="heading"), draft
        self._editors = {name: _editor(name, text) for name, text in draft.texts.items()}
        # The fields show cleaned text, so edits are compared with that and not with the file.
        self._saved_texts = self._texts()
        self._texts_at_message = self._saved_texts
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
        self.uncover()
        return self._agrees_to_discard("^C again quits")

    def action_leave(self) -> None:
        # Queue this behind the keys that the field has not handled yet.
        (self.focused or self).call_later(self._leave)

    async def take_paste(self, text: str) -> bool:
        """Take a paste of several lines, of which a one-line field would keep only the first.

        For a new task, it offers to import a checklist. It returns False for any other paste.
        """
        field, text = self.focused, editable(text)
        if not (isinstance(field, Input) and "\n" in text):
            return False
        question = None
        if self._draft.task is None and not self._is_saving:
            try:
                question = checklist_question(
                    self.panel,
                    text,
                    partial(self._import, text),
                    partial(self._spread, field, text),
                )
            except TaskpanelError as error:
                self._warn(f"Not pasted: {error}")
                return True
        if question:
            await self.app.push_screen(question)
        else:
            self._spread(field, text)
        return True

    def on_input_submitted(self) -> None:
        self.action_save()

    def action_save(self) -> None:
        texts = self._texts()
        edited = [name for name, text in texts.items() if text != self._saved_texts[name]]
        if self._draft.task and not (edited or self._is_saving):
            self.close()
        elif self._begin_saving():
            work = partial(self._draft.save, texts, edited)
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

    def _leave(self) -> None:
        if self._agrees_to_discard("esc again discards it"):
            self.close()

    def _agrees_to_discard(self, how: str) -> bool:
        if (texts := self._texts()) in (self._saved_texts, self._may_discard):
            return True
        self._may_discard = texts
        self._warn(f"Not saved yet: {how}, ^S saves")
        return False

    def _spread(self, field: Input, text: str) -> None:
        """Put the first line in `field`, and the rest in the description if the form has one."""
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
            self._draft.edits.note(edit, report)
            self._close_unless_changed(f"{report}. What you typed is not saved yet")

        if self._begin_saving():
            editor = self._draft.edits.editor
            self.panel.attempt(
                partial(editor.import_checklist, text, chain=chain), imported, self._failed
            )

    def _saved(self, texts: dict[str, str], edit: Edit) -> None:
        self._draft.saved(edit)
        self._saved_texts = texts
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
        if not self.is_active:
            self.panel.complain(f"Not saved: {error}")
            return
        advice, addition = self._draft.refused(error)
        if addition and isinstance(description := self._editors["description"], TextArea):
            description.insert(editable(addition), description.document.end)
        self._warn(f"Not saved: {error}. {advice}" if advice else f"Not saved: {error}")


def _editor(name: str, text: str) -> Input | TextArea:
    editor: Input | TextArea
    if name in _PLACEHOLDERS:
        # An owner is usually replaced whole, while a subject is usually amended.
        replaces = name == "owner"
        text = clean(text)
        if name == "blockers" and text:
            text += " "
        editor = Input(text, _PLACEHOLDERS[name], compact=True, select_on_focus=replaces)
    else:
        editor = TextArea(
            editable(text), compact=True, highlight_cursor_line=False, placeholder="Description"
        )
    editor.cursor_blink = False
    return editor


def checklist_question(
    panel: Panel, text: str, as_many: Callable[[bool], None], as_one: Callable[[], None]
) -> Question | None:
    """Build the question of how to add a pasted checklist, or return None if `text` is not one.

    The answer calls `as_one` to make one task, or `as_many` with whether to chain the tasks.
    """
    items, left_out, *_ = parse_checklist(text)
    if len(items) < 2:
        return None
    omitted = f", leaving out {counted(len(left_out), 'other line')}" if left_out else ""
    options: list[Option] = [
        ("y", f"add {len(items)} tasks{omitted}", partial(as_many, False)),
        ("c", "add them, each blocked by the last", partial(as_many, True)),
        ("o", "make it one task", as_one),
    ]
    return Question(panel, f"Add a checklist of {len(items)}?", options)
