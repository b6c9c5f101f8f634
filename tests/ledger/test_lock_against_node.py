"""Our lock against npm's proper-lockfile, which is the agent's."""

import pytest

from taskpanel.errors import LockBusy
from taskpanel.ledger.lock import try_locks, wait_for_locks
from tests.support.ledgers import on_disk
from tests.support.locks import hold
from tests.support.node import node_peer


@pytest.fixture
def node():
    with node_peer() as peer:
        yield peer


@pytest.fixture
def target(tmp_path):
    path = tmp_path / "counter"
    path.write_text("0")
    return path


@pytest.mark.parametrize("through_link", [False, True])
def test_each_side_excludes_the_other(node, target, tmp_path, through_link):
    ours = tmp_path / "link" if through_link else target
    (tmp_path / "link").symlink_to(target)
    with try_locks(ours):
        assert node.ask("lock", target) == "ELOCKED"
    assert node.ask("lock", target) == "locked"
    with pytest.raises(LockBusy), try_locks(ours):
        pass
    assert node.ask("unlock", target) == "unlocked"
    with try_locks(ours) as check:
        check()


def test_node_breaks_our_stale_lock_and_we_notice(node, target):
    with try_locks(target) as check:
        hold(target, age=11)
        assert node.ask("lock", target) == "locked"
        with pytest.raises(LockBusy):
            check()
    with pytest.raises(LockBusy), try_locks(target):
        pass


def test_we_break_the_stale_lock_of_a_killed_node(node, target):
    assert node.ask("lock", target) == "locked"
    node.process.kill()
    node.process.wait()
    with pytest.raises(LockBusy), try_locks(target):
        pass
    hold(target, age=11)
    with try_locks(target) as check:
        check()


def test_no_increment_is_lost_between_us_and_two_nodes(node, target):
    with node_peer() as second:
        for peer in (node, second):
            peer.send("increment", target, 150)
        for _ in range(150):
            with wait_for_locks(target):
                target.write_text(str(int(target.read_text()) + 1))
        assert [node.answer(), second.answer()] == [150, 150]
    assert target.read_text() == "450"


def test_our_creates_and_nodes_share_no_id(node, writer, folder):
    made = {writer.create("First").id: "First"}
    for number in range(50):
        node.send("create", folder, f"Theirs {number}")
        made[writer.create(f"Ours {number}").id] = f"Ours {number}"
        made[node.answer()] = f"Theirs {number}"
    assert len(made) == 101
    assert {key: task["subject"] for key, task in on_disk(folder).items()} == made
