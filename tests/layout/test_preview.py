from hypothesis import given
from hypothesis import strategies as st

from taskpanel.agents.events import CallStarted
from taskpanel.layout.line import cells, plain
from taskpanel.operations.pane.agent_pane import screen_of
from taskpanel.system.records import brief_command
from taskpanel.ui.preview import pane_lines, request_lines
from tests.layout.tables import agent

SEQUENCES = ["\x1b[31m", "\x1b[5;8m", "\x1b]8;;http://a\x1b\\", "\x1b]52;c;QQ==\x07", "\x1b[2J"]
PIECES = st.sampled_from([*SEQUENCES, "\n", "─" * 30, " " * 20, "\u202e", "日本"]) | st.text(
    max_size=9
)


def shown(captured, width, height=20):
    return pane_lines(screen_of(captured).lines, width, height)


@given(st.lists(PIECES, max_size=15), st.integers(2, 60))
def test_only_text_and_colour_pass_from_a_pane(pieces, width):
    for line in shown("".join(pieces), width):
        assert cells(line) <= width
        assert not set(plain(line)) & set("\x1b\x07\x9b\r\n\u202e")
        assert not any(s.link or s.blink or s.conceal for _, s, _ in line)


def test_a_choice_keeps_the_colour_that_marks_it():
    (line,) = shown("\x1b[48;5;215mAllow\x1b[0m Reject", 40)
    assert [(text, style.bgcolor and style.bgcolor.number) for text, style, _ in line] == [
        ("Allow", 215),
        (" Reject", None),
    ]


def test_a_narrow_preview_shortens_rules_and_gaps_and_cuts_no_text():
    screen = f"╭{'─' * 78}╮\n│ rm -r build{' ' * 66}│\n\n\necho one two three && rm -r data\n\n"
    assert list(map(plain, shown(screen, 20))) == [
        "╭──────────────────╮",
        "│ rm -r build      │",
        "",
        "echo one two three ",
        "&& rm -r data",
    ]


def test_a_command_in_one_row_never_loses_its_end_unmarked():
    assert brief_command(f"ls{' ' * 700}; rm -r data") == "ls ; rm -r data"
    assert brief_command(f"echo {'a' * 400}; rm -r data").endswith("a...")


def test_a_question_shows_its_options_without_numbers():
    call = CallStarted("1", 0, "ask", "Which one?", options=("A", "B"), more_questions=("Why?",))
    lines = request_lines(agent(state="waiting", request=call), 30)
    assert list(map(plain, lines)) == ["Which one?", "- A", "- B", "", "Why?"]
