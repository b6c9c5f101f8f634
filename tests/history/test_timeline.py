from pathlib import Path

import pytest

from taskpanel.agents.events import Tokens
from taskpanel.layout.effort import files_in_words, token_count
from taskpanel.layout.line import cells, plain
from taskpanel.layout.timeline import Stint, Timeline
from taskpanel.tasks.plain import PlainTask
from tests.layout.tables import look

STINTS = [
    Stint(PlainTask("1", "Left"), [], None, former_subjects=["Old"]),
    Stint(PlainTask("2", "Dropped"), [], None, deleted=True),
    Stint(
        PlainTask("3", "Done", status="completed"),
        [(0, 90)],
        90,
        files=["/shop/db/a.sql"],
        tokens=Tokens(200, 340, 61_500, 1000),
        is_shared=True,
    ),
]


def test_a_timeline_shows_files_tokens_earlier_subjects_and_what_was_deleted():
    timeline = Timeline(STINTS, Path("/shop"))
    lines = timeline.lines(0, len(timeline), 50, look())
    assert [" ".join(plain(line).split()) for line in lines] == [
        "✓ 3 Done 1m",
        "shared: db/a.sql",
        "shared: tokens 1.2k in, 340 out, 61k cached",
        "○ 1 Left",
        "was: Old",
        "- 2 deleted: Dropped",
    ]
    assert max(map(cells, timeline.lines(0, 9, 20, look()))) < 20


@pytest.mark.parametrize(
    ("count", "words"), [(999, "999"), (1999, "1.9k"), (999_999, "999k"), (3_400_000, "3.4M")]
)
def test_a_count_of_tokens_is_never_rounded_up(count, words):
    assert token_count(count) == words


def test_many_files_are_counted_past_the_eighth():
    assert files_in_words(list("abcdefghij")) == "a, b, c, d, e, f, g, h and 2 more"
