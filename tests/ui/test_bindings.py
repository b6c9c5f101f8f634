import pytest

from taskpanel.errors import TaskpanelError
from taskpanel.settings.keys import ACTIONS, bound_actions


def keys_of(name, **bindings):
    return next(action.keys for action in bound_actions(bindings) if action.name == name)


def test_the_default_keys_pass_the_check_that_a_users_must():
    assert bound_actions({action.name: action.keys for action in ACTIONS}) == ACTIONS


def test_a_binding_replaces_the_actions_own_keys():
    assert keys_of("quit", quit=["Q", "Ctrl+Q", "Q"]) == ("Q", "ctrl+q")
    assert keys_of("delete", delete=[]) == ()
    assert keys_of("open", open=[" ", "Return"]) == ("space", "enter")


def test_two_actions_may_swap_keys_or_share_one_on_different_pages():
    assert keys_of("quit", quit=["x"], delete=["q"]) == ("x",)
    assert keys_of("restore", restore=["x"]) == ("x",)


def test_a_users_key_wins_over_a_default_on_the_same_page():
    assert keys_of("quit", quit=["j"]) == ("j",)
    assert keys_of("down", quit=["j"]) == ("down",)
    assert keys_of("history", new=["h"]) == ()
    assert keys_of("delete", restore=["x"]) == ("x",)


@pytest.mark.parametrize(
    ("name", "key", "message"),
    [
        ("quti", "Q", "keys.quti: no such action"),
        ("quit", "meta+q", "keys.quit: 'meta+q' is no key"),
        ("quit", "ctrl+c", "keys.quit: 'ctrl+c' is no key"),
        ("quit", "", "keys.quit: '' is no key"),
        ("quit", "\x1b", "keys.quit: '\\x1b' is no key"),
        ("quit", "x", "keys.quit: 'x' is also the key of delete"),
    ],
)
def test_a_mistake_is_named_with_its_key(name, key, message):
    with pytest.raises(TaskpanelError) as raised:
        bound_actions({"delete": ["x"], name: [key]})
    assert str(raised.value).startswith(message)
