from pathlib import Path

import pytest

from taskpanel.agents.events import Tokens
from taskpanel.history.model import RecordedTask
from taskpanel.layout.evidence import files_in_words, token_count
from taskpanel.layout.line import cells, plain
from taskpanel.tasks.plain import PlainTask
from taskpanel.ui.history_pages import Timeline, past_task_lines
from taskpanel.work.evidence import Evidence
from tests.layout.tables import look
from tests.support.observations import in_progress
from tests.support.platforms import native

FAILED = Evidence("failed", 4, 1, ("/shop/db/a.sql",), ("cc76de3",), waited=30)
FAILED = FAILED._replace(failing=("pytest",), replies={"a": Tokens(1200, 5, 0, 0)}, is_shared=True)
DONE = PlainTask("3", "Done", "Why", status="completed")
TASKS = [
    RecordedTask(PlainTask("1", "Left")),
    RecordedTask(PlainTask("2", "Dropped"), gone=1.0, deleted=True),
    RecordedTask(DONE, in_progress(0, 120), former_subjects=("Old",), evidence=FAILED),
]


def words(lines):
    return [" ".join(plain(line).split()) for line in lines]


def test_a_timeline_has_one_row_for_each_task():
    timeline = Timeline(TASKS)
    lines = [timeline.line(each, 50, look()) for each in timeline.tasks]
    assert words(lines) == ["✓ 3 Done ✗ pytest 1m", "○ 1 Left", "- 2 deleted: Dropped"]
    assert max(cells(timeline.line(each, 20, look())) for each in timeline.tasks) == 20


def test_an_opened_task_has_its_evidence_its_tokens_and_its_earlier_subjects():
    lines = words(past_task_lines(TASKS[2], Path("/shop"), 60, look()))
    assert [line for line in lines if line and not line.startswith("Started")] == [
        *[
            "Done",
            "Status completed",
            "Check pytest failed",
            "Lines +4 −1",
            native("Files db/a.sql"),
        ],
        *["Commits cc76de3", "Description", "Why", "Took 1m", "Was Old"],
        *["Tokens 1.2k in, 5 out (shared with another task)", "Waited 30s"],
    ]


@pytest.mark.parametrize(
    ("count", "words"), [(999, "999"), (1999, "1.9k"), (999_999, "999k"), (3_400_000, "3.4M")]
)
def test_a_count_of_tokens_is_never_rounded_up(count, words):
    assert token_count(count) == words


def test_many_files_are_counted_past_the_eighth():
    assert files_in_words(list("abcdefghij")) == "a, b, c, d, e, f, g, h and 2 more"
