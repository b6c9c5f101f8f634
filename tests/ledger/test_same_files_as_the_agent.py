import json
from pathlib import Path

import pytest

from tests.support.ledgers import on_disk

RECORDED = Path(__file__).parents[1] / "fixtures" / "real_agent"
ARGUMENTS = {
    "taskId": "task_id",
    "activeForm": "active_form",
    "addBlocks": "add_blocks",
    "addBlockedBy": "add_blocked_by",
}


def play(writer, tool, given):
    arguments = {ARGUMENTS.get(key, key): value for key, value in given.items()}
    if tool == "TaskCreate":
        writer.create(**arguments)
    elif given.get("status") == "deleted":
        writer.delete(given["taskId"], lambda _: None)
    else:
        writer.update(**arguments)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("version", ["2.1.358", "2.1.87"])
def test_one_sequence_of_operations_leaves_the_same_files(writer, folder, version):
    for tool, given in json.loads((RECORDED / "operations.json").read_bytes()):
        play(writer, tool, given)
    assert on_disk(folder) == on_disk(RECORDED / version)
    ours, theirs = contents(folder), contents(RECORDED / version)
    assert ours.keys() == theirs.keys()
    # Task 7 gains keys in the last operation. The agent puts those at the end; we keep one order.
    assert [name for name in ours if ours[name] != theirs[name]] == ["7.json"]
