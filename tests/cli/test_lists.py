import os

from tests.support.agent_files import age, put_session, session_id
from tests.support.ledgers import put
from tests.support.platforms import native


def test_live_lists_come_first_and_empty_ones_are_hidden(run, config, folder, home):
    age(2.5 * 3600, put(folder, 1, "completed"))
    age(3.5 * 86400, put(config / "tasks" / session_id(1), 1))
    put_session(config, session_id(1), home / "shop")
    (config / "tasks" / "empty").mkdir()
    assert [line.split() for line in run("lists").out.splitlines()] == [
        ["shop", "0/1", "3d", "live", native("~/shop"), session_id(1)],
        ["work", "1/1", "2h"],
    ]


def test_json(run, folder):
    os.utime(put(folder, 1), (86400, 86400))
    listed = {"name": "work", "path": str(folder), "project": None, "done": 0, "total": 1}
    listed |= {"updated": "1970-01-02T00:00:00.000+00:00", "live": False}
    listed |= {"title": "work", "branch": None}
    assert run("lists", "--json").json == {"lists": [listed]}


def test_no_lists(run):
    assert run("lists") == (0, "", native("No list in ~/.claude has tasks.\n"))
    assert run("lists", "--json").json == {"lists": []}
