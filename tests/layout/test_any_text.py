"""Any text at any width: no exception, no control character, and no line wider than the pane."""

import unicodedata

from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from taskpanel.agents.model import AgentProgress, Subagent
from taskpanel.history.model import RecordedTask
from taskpanel.layout.activity import activity_of, state_lines
from taskpanel.layout.board import BoardRows
from taskpanel.layout.chrome import Notice, foot, header
from taskpanel.layout.details import details
from taskpanel.layout.glyphs import ASCII, UNICODE
from taskpanel.layout.line import clipped, span
from taskpanel.layout.listing import Listing, TaskCounts, TeamRows
from taskpanel.layout.rows import paint_rows
from taskpanel.layout.tree import Forest, TreeRows
from taskpanel.ui.history_pages import Timeline, past_task_lines
from tests.layout.tables import agent, choice_of, look, table_of
from tests.support.ledgers import record
from tests.support.observations import in_progress

AWKWARD = ["\x1b[2J", "\x9b", "\u202e", "\ud83d", "\t", "\r\n", "修", "👩‍👩‍👧", "✔️", "é", "\u200d"]
AWKWARD += ["[/", "```\n", "| a | b |\n|-|-|\n", "> ", "- ", "# ", "&#27;", " ", "\ufe0f"]
TEXT = st.lists(st.text(max_size=12) | st.sampled_from(AWKWARD), max_size=12).map("".join)
IDS = st.sampled_from(["1", "2", "30", "task_1775551261_0042"])
RECORDS = st.builds(
    record,
    IDS,
    st.sampled_from(["pending", "in_progress", "completed"]),
    subject=TEXT,
    description=TEXT,
    activeForm=TEXT,
    owner=TEXT,
    blockedBy=st.lists(IDS, max_size=4),
    metadata=st.dictionaries(st.text(max_size=4), TEXT, max_size=1),
)
TASKS = st.lists(RECORDS, min_size=1, max_size=4, unique_by=lambda each: each["id"])
WIDTHS = st.integers(1, 130)
STATES = st.sampled_from(["working", "waiting", "idle", "gone", "unknown"])
GLYPHS = st.sampled_from([UNICODE, ASCII])


def assert_harmless(lines, width):
    for line in lines:
        assert sum(cell_len(segment.text) for segment in line) <= width
        for character in "".join(segment.text for segment in line):
            assert unicodedata.category(character) not in ("Cc", "Cs", "Zl", "Zp")
            assert unicodedata.bidirectional(character) not in ("LRO", "RLO", "LRE", "RLE", "RLI")


@given(TEXT, WIDTHS, GLYPHS)
def test_cutting(text, width, glyphs):
    assert_harmless([clipped(span(text) + span(text), width, glyphs.ellipsis)], width)


@given(TASKS, WIDTHS, GLYPHS, STATES)
def test_rows_of_every_view(records, width, glyphs, state):
    table, how = table_of(*records), look(state=state, glyphs=glyphs)
    for rows in (
        Listing(table, 9),
        TeamRows(TaskCounts().follow(table), [], width, how),
        TreeRows(Forest().follow(table), width, glyphs),
    ):
        assert_harmless(paint_rows(rows.window(0, 9), width, how, 0), width)
    past = [RecordedTask(e.task, in_progress(at, at + 1.5)) for at, e in enumerate(table.entries)]
    for each in past:
        assert_harmless([Timeline(past).line(each, width, how)], width)
        assert_harmless(past_task_lines(each, None, width, how), width)


@settings(max_examples=60)
@given(TASKS, WIDTHS, GLYPHS)
def test_details(records, width, glyphs):
    table = table_of(*records)
    entry = table.get(records[0]["id"])
    assert_harmless(details(table, entry, [], width, look(glyphs=glyphs), link=0).lines, width)


@given(TEXT, TEXT, WIDTHS, st.integers(1, 20), GLYPHS)
def test_header_and_notices(name, text, width, height, glyphs):
    bottom = foot([Notice(name), Notice(text)], [("q", "quit")], width, height, glyphs)
    assert len(bottom) <= height // 2
    assert_harmless([header([name, text], text, 3, 12, width, glyphs, name), *bottom], width)


@given(TEXT, STATES, st.booleans(), TASKS | st.just([]), WIDTHS, st.integers(1, 20), GLYPHS)
def test_an_agents_own_words(text, state, has_failed, records, width, height, glyphs):
    words = dict.fromkeys(("name", "branch", "waiting_for", "activity"), text)
    crew = (Subagent("a", text, 1.0),) * 3
    one = agent(state=state, since=1.0, error=text * has_failed, subagents=crew, **words)
    table, choice, how = table_of(*records), choice_of(one), look(glyphs=glyphs)
    beneath, apart = activity_of(choice, table, width, height, how)
    assert len(apart) + sum(map(len, beneath.values())) <= height
    assert_harmless(paint_rows(Listing(table, 9).window(0, 9), width, how, 0, beneath), width)
    assert_harmless([*apart, *state_lines(choice, table, width, height, how)], width)
    for lines in BoardRows([AgentProgress(one, 1, 3, text)] * 2, {}, how).lines(0, width, height):
        assert_harmless(lines, width)
