import sys

import pytest

from taskpanel.system.tmux import status_text
from tests.support.terminal import Terminal

AWKWARD = "a#b ## #S #{pid} #[fg=red]x ##[y] #(echo z) end#"


@pytest.mark.parametrize(
    ("program", "escaped"), [("tmux", "####1 ##[x]"), ("iTerm.app", "##1 ##\u200b[x]")]
)
def test_each_version_gets_its_own_escapes(monkeypatch, program, escaped):
    monkeypatch.setenv("TMUX", "socket")
    monkeypatch.setenv("TERM_PROGRAM", program)
    assert status_text("#1 #[x]") == escaped


def test_a_real_tmux_shows_the_text_to_the_letter(tmux, home):
    (home / "line.py").write_text(
        f"from taskpanel.system.tmux import status_text\nprint(status_text({AWKWARD!r}))"
    )
    (home / ".tmux.conf").write_text(
        f"set -g status-left '#({sys.executable} ~/line.py)'\nset -g status-left-length 120\n"
    )
    with Terminal(["tmux", "new-session", "cat"], size=(160, 5)) as terminal:
        terminal.shows("end#")
        assert AWKWARD in terminal.text
