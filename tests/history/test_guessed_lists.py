"""A transcript may not name its list. Then only proof moves its tasks to another one."""

import os

import pytest

from tests.support.agent_files import append
from tests.support.archives import origin
from tests.support.ledgers import put
from tests.support.observations import look, written


def lists(history):
    return sorted(run.origin.name for run in history.runs())


@pytest.mark.parametrize(("written_at", "is_one_task"), [(100.025, True), (101.5, False)])
def test_only_the_same_write_shows_that_a_panel_saw_the_same_task(
    history, talk, config, caught_up, written_at, is_one_task
):
    talk.create(1).wait(10).update(1, "in_progress")
    named = origin(config / "tasks" / "named")
    history.record(named, [look(written_at + 0.1, written(written_at, 1))])
    caught_up()
    assert lists(history) == (["named"] if is_one_task else [talk.session, "named"])


def test_a_list_that_is_proven_later_replaces_the_guess(history, talk, config, caught_up):
    talk.create(7, "Ours")
    caught_up()
    assert lists(history) == [talk.session]
    folder = config / "tasks" / "ours"
    for path in (put(folder, 7, subject="Ours"), append(folder / ".lock", b""), folder):
        os.utime(path, (talk.at, talk.at))
    # A file whose beginning differs is read again from its start.
    talk.path.write_bytes(b"{}\n" + talk.path.read_bytes())
    caught_up()
    assert lists(history) == ["ours"]
