import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from taskpanel import Task
from taskpanel.errors import Unreadable
from taskpanel.tasks.reading import task_from
from tests.support.ledgers import record

KEYS = [*record(1), "activeForm", "owner", "metadata", "blocked_by", "Status", "other"]
VALUES = [
    None,
    True,
    7,
    1.5,
    "",
    "7",
    "In Progress",
    "\ud83d",
    [],
    [1, "2"],
    [None],
    [[]],
    {"a": 1},
]


@settings(max_examples=500)
@given(st.dictionaries(st.sampled_from(KEYS), st.sampled_from(VALUES), max_size=3))
def test_the_reader_takes_what_the_public_model_takes_and_nothing_else(odd):
    given = record(1) | odd
    try:
        expected = Task.model_validate(given).to_dict()
    except ValidationError:
        with pytest.raises(Unreadable):
            task_from(given)
    else:
        assert task_from(given).to_dict() == expected
