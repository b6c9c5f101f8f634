import pytest

from taskpanel.errors import NotFound, Refused
from tests.support.children import run_together
from tests.support.ledgers import on_disk, put, record


@pytest.mark.parametrize("owner", [{}, {"owner": ""}, {"owner": "alice"}])
def test_a_claim_takes_and_starts_a_task_whose_blockers_are_done_or_gone(writer, folder, owner):
    put(folder, 1, "completed")
    put(folder, 2, blockedBy=["1", "9"], **owner)
    writer.claim("2", "alice")
    assert on_disk(folder)["2"] == record(2, "in_progress", owner="alice", blockedBy=["1", "9"])


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"owner": "bob"}, "is owned by bob"),
        ({"blockedBy": ["1"]}, "is blocked by 1"),
        ({"status": "completed"}, "is already completed"),
        ({"status": "in_progress", "owner": "alice"}, "is already in progress"),
        ({"metadata": {"_internal": True}}, "is a teammate's placeholder"),
    ],
)
def test_a_refused_claim_says_why_and_changes_nothing(writer, folder, fields, reason):
    put(folder, 1)
    put(folder, 2, **fields)
    with pytest.raises(Refused, match=f"task 2 {reason}"):
        writer.claim("2", "alice")
    assert on_disk(folder)["2"] == record(2, **fields)


def test_a_claim_needs_a_task_and_an_owner_and_creates_nothing(writer, config):
    with pytest.raises(NotFound, match="no task 1"):
        writer.claim("1", "alice")
    with pytest.raises(Refused, match="needs an owner"):
        writer.claim("1", " ")
    assert not config.exists()


def test_with_no_id_ready_tasks_are_taken_in_order_until_none_is_left(writer, folder):
    put(folder, 1, owner="bob")
    put(folder, 2, blockedBy=["1"])
    put(folder, 10)
    put(folder, 9)
    assert [writer.claim(None, "alice").id for _ in range(2)] == ["9", "10"]
    with pytest.raises(Refused, match="no task in work is ready"):
        writer.claim(None, "alice")


@pytest.mark.parametrize("which", ["str(task_id)", "None"], ids=["by id", "first ready"])
def test_racing_claims_give_each_task_exactly_one_winner(folder, which):
    for task_id in range(40):
        put(folder, task_id)
    code = f"""
        result = []
        for task_id in range(40):
            try:
                result.append(LedgerWriter(folder).claim({which}, str(number)).id)
            except Refused:
                pass
    """
    won = run_together(code, folder, 4)
    winners = sorted((key, str(number)) for number, ids in enumerate(won) for key in ids)
    assert winners == sorted((key, task["owner"]) for key, task in on_disk(folder).items())
