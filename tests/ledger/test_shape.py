import json

import pytest

from taskpanel.ledger.faults import why_agent_ignores
from tests.support.ledgers import record


@pytest.mark.parametrize(
    ("task", "reason"),
    [
        (record(1, owner="alice", metadata={}, unknown=None), None),
        (record(1, id=1), "its id is not text"),
        (record(1, owner=None), "its owner is not text"),
        (record(1, "Completed"), "its status is spelled 'Completed'"),
        (record(1, blockedBy=[2]), "one of its dependencies is not text"),
        ({"id": "1", "subject": "x", "status": "pending"}, "it has no description"),
    ],
)
def test_says_why_the_agent_would_skip_a_task(task, reason):
    assert why_agent_ignores("1.json", json.dumps(task).encode()) == reason


def test_the_agent_skips_a_bom_utf16_and_upper_case_names():
    text = json.dumps(record(1))
    assert why_agent_ignores("1.json", text.encode("utf-16")) == "it is not UTF-8"
    assert "byte order mark" in why_agent_ignores("1.json", text.encode("utf-8-sig"))
    assert "lower-case" in why_agent_ignores("1.JSON", text.encode())
