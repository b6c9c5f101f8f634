"""The table of actions with the user's bindings: from a key to its action, and back."""

from taskpanel.layout.glyphs import Glyphs
from taskpanel.settings.keys import Action, Bindings, Scope, bound_actions


class Keymap:
    def __init__(self, bindings: Bindings, glyphs: Glyphs) -> None:
        self.actions = {action.name: action for action in bound_actions(bindings)}
        self._labels = {"enter": glyphs.enter, "escape": "esc", "shift+tab": "S-tab"}
        self._labels |= {"pageup": "pgup", "pagedown": "pgdn"}

    def action_for(self, key: str, scope: Scope) -> Action | None:
        key = "space" if key == " " else key
        return next((a for a in self.actions.values() if key in a.keys and a.scope & scope), None)

    def labels(self, name: str) -> list[str]:
        keys = self.actions[name].keys
        return [self._labels.get(key, key.replace("ctrl+", "^")) for key in keys]

    def offer(self, wording: str, *names: str) -> str:
        """`wording` with these actions' keys for its `{}`, or nothing if one has no key."""
        labels = list(map(self.labels, names))
        return wording.format(*(each[0] for each in labels)) if all(labels) else ""
