import pytest

from taskpanel.ledger.format import folder_name
from taskpanel.tasks.plain import sort_key


@pytest.mark.parametrize(
    ("list_id", "name"),
    [("My Team.v2/é", "My-Team-v2--"), ("../up", "---up"), ("go🚀", "go--"), ("a_B-9", "a_B-9")],
)
def test_a_list_id_maps_to_the_folder_that_the_agent_uses(list_id, name):
    assert folder_name(list_id) == name


def test_ids_stand_in_natural_order():
    ids = ["1", "2", "10", "11", "9" * 30, "task_9_0042", "task_9_100", "task_10_0001"]
    assert sorted(ids, key=sort_key, reverse=True) == ids[::-1]


def test_ids_that_differ_only_in_leading_zeros_stay_apart():
    assert sort_key("6") < sort_key("07") < sort_key("7") < sort_key("8")
