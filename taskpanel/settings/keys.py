"""The table of the panel's actions, with each one's keys, hint, help text and preconditions.

`Page.handler` finds what performs an action, which is usually the method `do_NAME`.
"""

from collections.abc import Iterable, Mapping
from enum import Enum, Flag, auto
from typing import NamedTuple

from taskpanel.errors import TaskpanelError
from taskpanel.text import suggestion


class Scope(Flag):
    """The pages on which an action's keys work."""

    LIST = auto()
    BOARD = auto()
    HISTORY = auto()
    PREVIEW = auto()
    DIFF = auto()
    SHEET = auto()
    """Any other page that opens over the list, such as the help or a menu."""
    ANY = LIST | BOARD | HISTORY | PREVIEW | DIFF | SHEET


class Need(Enum):
    """A precondition of an action. The panel says why when one is not met."""

    ROW = auto()
    TASKS = auto()
    DETAILS = auto()
    EDITABLE = auto()
    RESTORABLE = auto()
    HISTORY = auto()
    EARLIER_LIST = auto()
    FINISHED = auto()
    LEFT_BEHIND = auto()
    LAST_EDIT = auto()
    AGENT = auto()
    PANE = auto()
    MAY_SEND = auto()
    WAITING = auto()
    IDLE = auto()
    TURNS = auto()
    SESSION = auto()
    WORK = auto()
    COMMENT = auto()
    COMMENTS = auto()
    QUERY = auto()
    OWNERS = auto()
    DEPENDENCIES = auto()


class Action(NamedTuple):
    name: str
    keys: tuple[str, ...]
    scope: Scope
    hint: str
    help: str
    needs: tuple[Need, ...] = ()


def _row(name: str, keys: str, scope: Scope, hint: str, help: str, *needs: Need) -> Action:
    return Action(name, tuple(keys.split()), scope, hint, help, needs)


_ANY, _LIST, _BOARD, _DIFF = Scope.ANY, Scope.LIST, Scope.BOARD, Scope.DIFF
_OF_AGENT = _LIST | _BOARD | Scope.PREVIEW
_TO_AGENT = _OF_AGENT | _DIFF
_SEND = Need.AGENT, Need.MAY_SEND, Need.PANE
_EDIT = Need.EDITABLE, Need.TASKS

_EVERYDAY = (
    _row("open", "enter", _ANY, "open", "details, or open", Need.ROW),
    _row("close", "escape", _ANY, "back", "close, or clear"),
    _row("diff", "v", _ANY, "review", "review the changes", Need.WORK),
    _row("board", "A", _LIST | _BOARD, "agents", "the board of every agent"),
    _row("respond", "r", _OF_AGENT, "respond", "answer the agent's prompt", *_SEND, Need.WAITING),
    _row("message", "m", _TO_AGENT, "message", "write to the idle agent", *_SEND, Need.IDLE),
    _row(
        "preview", "space", _OF_AGENT, "preview", "its last message, or its live pane", Need.SESSION
    ),
    _row("last_message", "M", _OF_AGENT, "last message", "the same, from the top", Need.SESSION),
    _row("go_to_pane", "w", _TO_AGENT, "go to its pane", "go to the agent's pane", Need.PANE),
    _row("history", "h", _LIST | _BOARD, "history", "history", Need.HISTORY),
    _row("restore", "r", Scope.HISTORY, "restore", "restore a run", Need.ROW, Need.RESTORABLE),
    _row("help", "?", _ANY, "help", "this help"),
    _row("quit", "q", _ANY, "quit", "quit"),
)
_LOOKING = (
    _row("find", "/", _LIST | _BOARD | _DIFF, "find", "find by text, owner or id", Need.TASKS),
    _row("filter", "f", _LIST, "filter", "all, open, ready or blocked", Need.TASKS),
    _row("show_all", "a", _LIST, "all", "show all and scroll", Need.TASKS),
    _row("turns", "T", _LIST, "turns", "turns, or back to tasks", Need.TURNS, Need.TASKS),
    _row("team", "t", _LIST, "team", "who is on what", Need.TASKS, Need.OWNERS),
    _row("dependencies", "d", _LIST, "deps", "dependencies", Need.TASKS, Need.DEPENDENCIES),
    _row("lists", "l", _LIST, "lists", "other lists"),
    _row("back", "b", _LIST, "back", "back to the list before", Need.EARLIER_LIST),
    _row("keep", "p", _LIST, "keep", "keep a finished list", Need.FINISHED),
)
_EDITING = (
    _row("new", "n", _LIST, "new", "new task, or paste a checklist", Need.EDITABLE),
    _row("edit", "e", _LIST, "edit", "edit subject and description", *_EDIT),
    _row("status", "s", _LIST, "status", "set the status", *_EDIT),
    _row("assign", "o", _LIST, "assign", "assign or release", *_EDIT),
    _row("blockers", "D", _LIST, "blocked by", "set what blocks it", *_EDIT),
    _row("delete", "x", _LIST, "delete", "delete, to history first", *_EDIT),
    _row("undo", "u", _LIST, "undo", "undo the last edit or delete", Need.LAST_EDIT),
    _row("carry", "c", _LIST, "carry", "carry over what was left", Need.EDITABLE, Need.LEFT_BEHIND),
)
_REVIEWING = (
    _row("comment", "c", _DIFF, "comment", "write or change a comment", Need.ROW),
    _row("remove_comment", "x", _DIFF, "remove", "remove this comment", Need.COMMENT),
    _row("copy", "y", _DIFF, "copy", "copy all comments", Need.COMMENTS),
    _row("next_file", "]", _DIFF, "next file", "the next file", Need.ROW),
    _row("previous_file", "[", _DIFF, "previous file", "the file before", Need.ROW),
    _row("next_match", "n", _DIFF, "next match", "the next match", Need.QUERY),
    _row("previous_match", "N", _DIFF, "previous match", "the match before", Need.QUERY),
)
_MOVING = (
    _row("down", "j down", _ANY, "down", "move down"),
    _row("up", "k up", _ANY, "up", "move up"),
    _row("page_down", "pagedown", _ANY, "page", "a page down"),
    _row("page_up", "pageup", _ANY, "page", "a page up"),
    _row("first", "g home", _ANY, "first", "first row"),
    _row("last", "G end", _ANY, "last", "last row"),
    _row("next_task", "right", _LIST, "next", "next task", Need.TASKS),
    _row("previous_task", "left", _LIST, "previous", "the task before", Need.TASKS),
    _row("next_link", "tab", _LIST, "links", "in details, next linked task", Need.DETAILS),
    _row("previous_link", "shift+tab", _LIST, "links", "the linked task before", Need.DETAILS),
    _row("leave", "backspace left", Scope.HISTORY | Scope.SHEET | _DIFF, "back", "leave a page"),
)

GROUPS = {
    "Every day": _EVERYDAY,
    "Look around": _LOOKING,
    "Edit": _EDITING,
    "Review": _REVIEWING,
    "Move": _MOVING,
}
"""The actions under each heading of the help page."""
ACTIONS = tuple(action for group in GROUPS.values() for action in group)

Bindings = Mapping[str, Iterable[str]] | Iterable[tuple[str, Iterable[str]]]

_ALIASES = {"esc": "escape", "return": "enter", "pgup": "pageup", "pgdn": "pagedown", " ": "space"}
_NAMED_KEYS = {
    *("enter", "escape", "tab", "shift+tab", "space", "backspace", "delete", "insert"),
    *("up", "down", "left", "right", "home", "end", "pageup", "pagedown"),
    *(f"f{number}" for number in range(1, 13)),
    # Ctrl+C always quits, and a terminal sends Ctrl+H, I and M as Backspace, Tab and Enter.
    *(f"ctrl+{letter}" for letter in "abdefgjklnopqrstuvwxyz"),
}


def bound_actions(bindings: Bindings = ()) -> tuple[Action, ...]:
    """Returns every action with the keys that it has under the user's bindings.

    A key that the user has bound wins over another action's default, so that a release can add
    keys without breaking a settings file. An unknown action, an unknown key, or a key that the
    user has given to two actions of one page raises TaskpanelError.
    """
    defaults = {action.name: action for action in ACTIONS}
    rebound: dict[str, Action] = {}
    for name, written in dict(bindings).items():
        if name not in defaults:
            raise TaskpanelError(f"keys.{name[:60]}: no such action. {suggestion(name, defaults)}")
        keys = tuple(dict.fromkeys(_key(name, each) for each in written))
        action = defaults[name]._replace(keys=keys)
        for key in keys:
            if other := action_with(key, action.scope, rebound.values()):
                raise TaskpanelError(f"keys.{name}: {key!r} is also the key of {other.name}")
        rebound[name] = action

    def without_taken_keys(action: Action) -> Action:
        free = [key for key in action.keys if not action_with(key, action.scope, rebound.values())]
        return action._replace(keys=tuple(free))

    return tuple(rebound.get(action.name) or without_taken_keys(action) for action in ACTIONS)


def action_with(key: str, scope: Scope, actions: Iterable[Action]) -> Action | None:
    """Finds the action that has `key` on one of the pages in `scope`."""
    return next((each for each in actions if key in each.keys and each.scope & scope), None)


def _key(action: str, written: str) -> str:
    key = written if len(written) == 1 else written.lower()
    key = _ALIASES.get(key, key)
    if key in _NAMED_KEYS or (len(key) == 1 and key.isprintable()):
        return key
    raise TaskpanelError(
        f"keys.{action}: {written!r} is no key that can be bound."
        ' Write one character, or a name such as "enter", "f2" or "ctrl+n"'
    )
