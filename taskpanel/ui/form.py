"""Text to type and save. It stays open, with the text, until the save has worked."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from rich.cells import cell_len
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Region
from textual.screen import Screen
from textual.widgets import Input, Static, TextArea

from taskpanel.text import clean, editable

if TYPE_CHECKING:
    from taskpanel.ui.app import PanelApp

_PLACEHOLDERS = {"subject": "Subject", "owner": "Owner (empty releases it)"}


class Form(Screen[None]):
    """`save` runs off the UI thread, takes only the edited fields, and returns what to say."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "save"),
        Binding("escape", "dismiss", priority=True),
        # With priority, so that text typed straight after it goes to the next field.
        Binding("tab,shift+tab", "app.focus_next", priority=True),
    ]

    def __init__(
        self,
        panel: "PanelApp",
        heading: str,
        fields: dict[str, str],
        save: Callable[[dict[str, str]], str | None],
    ) -> None:
        super().__init__()
        self._panel, self._heading, self._save = panel, heading, save
        self._editors = {name: _editor(name, text) for name, text in fields.items()}
        # What was shown is cleaned text, so that is what an edit is measured against.
        self._shown = self._texts()
        self._is_saving = False
        self._message = Static(id="message")

    def compose(self) -> ComposeResult:
        yield Static(Content(clean(self._heading)), id="heading")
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

    @on(Input.Changed)
    @on(TextArea.Changed)
    def _show_hints(self) -> None:
        save = "^S save  tab next" if len(self._editors) > 1 else f"{self._panel.glyphs.enter} save"
        self._message.remove_class("failed").update(Content(f"{save}  esc back"))

    def on_input_submitted(self) -> None:
        self.action_save()

    def action_save(self) -> None:
        if not self._is_saving:
            self._is_saving = True
            self._message.update(Content("Saving"))
            edited = {key: text for key, text in self._texts().items() if text != self._shown[key]}
            self._panel.attempt(partial(self._save, edited), self._saved, self._failed)

    def _texts(self) -> dict[str, str]:
        return {
            name: editor.value.strip() if isinstance(editor, Input) else editor.text
            for name, editor in self._editors.items()
        }

    def _saved(self, report: str | None) -> None:
        if report:
            self._panel.say(report)
        if self.is_current:
            self.dismiss()

    def _failed(self, reason: str) -> None:
        self._is_saving = False
        if self.is_current:
            self._message.add_class("failed").update(Content(f"! Not saved: {clean(reason)}"))
        else:
            self._panel.complain(f"Not saved: {reason}")


def _editor(name: str, text: str) -> Input | TextArea:
    editor: Input | TextArea
    if name in _PLACEHOLDERS:
        # An owner is replaced, and a subject amended.
        replaces = name == "owner"
        editor = Input(clean(text), _PLACEHOLDERS[name], compact=True, select_on_focus=replaces)
    else:
        editor = TextArea(
            editable(text), compact=True, highlight_cursor_line=False, placeholder="Description"
        )
    editor.cursor_blink = False
    return editor
