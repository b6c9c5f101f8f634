"""After a fix to our rules, history reads each transcript again."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from taskpanel.history import importing
from taskpanel.history.importing import catch_up
from taskpanel.settings.model import Settings
from taskpanel.system import json_lines
from taskpanel.work.records import Committed, Edited
from tests.support.agent_files import session_id
from tests.support.conversations import Conversation
from tests.support.ledgers import put
from tests.support.observations import everything, spent


@pytest.fixture
def with_new_rules(history, monkeypatch):
    def with_new_rules(**options):
        monkeypatch.setattr(importing, "RULES_VERSION", importing.RULES_VERSION + 1)
        return catch_up(history, Settings(), **options)

    return with_new_rules


def alter(history, statement):
    """Makes history what older rules might have left."""
    with closing(sqlite3.connect(history.path)) as db, db:
        assert db.execute(statement).rowcount


@pytest.fixture
def day(talk, caught_up, history):
    talk.create(1).create(2, metadata={"limit": float("inf")}).update(1, "in_progress").writes(
        "a.py", "1\n"
    )
    talk.runs("pytest", "1 failed in 0.1s", has_failed=True).update(1, "completed").work(2, 3)
    Conversation(talk.config, talk.cwd, 200.0, session_id(2)).todos(("A", "in_progress")).edit("d")
    caught_up()
    return everything(history)


@pytest.mark.parametrize(
    "fault",
    [
        "UPDATE work SET content = replace(content, 'failed', 'passed')",
        "UPDATE work SET content = replace(content, 'toolu_', 'other_')",
        "UPDATE facts SET content = replace(content, 'Task 1', 'Misread')",
        "UPDATE facts SET identity = identity / 2",
        "DELETE FROM facts WHERE content LIKE '%completed%'",
    ],
)
def test_what_older_rules_got_wrong_is_corrected_under_the_same_ids(
    history, day, with_new_rules, fault
):
    alter(history, fault)
    with_new_rules()
    assert everything(history) == day


def test_it_can_stop_and_go_on(history, day, with_new_rules, monkeypatch):
    monkeypatch.setattr(json_lines, "CHUNK_BYTES", 2000)
    monkeypatch.setattr(json_lines, "MAX_LINE_BYTES", 2000)
    alter(history, "UPDATE work SET content = replace(content, 'failed', 'passed')")
    assert not with_new_rules(should_stop=iter([False] * 2 + [True] * 9).__next__)
    assert spent(history) == [(0.06, ["a.py"], 3), (3, [], 1)]
    assert catch_up(history, Settings())
    assert everything(history) == day


@pytest.mark.parametrize("kept", [slice(0), slice(4), slice(-4, None)])
def test_what_a_transcript_no_longer_holds_stays(history, talk, day, with_new_rules, kept):
    talk.path.write_bytes(b"".join(talk.path.read_bytes().splitlines(keepends=True)[kept]))
    with_new_rules()
    assert everything(history) == day


def test_a_new_check_of_the_users_counts_for_past_work(history, talk, caught_up):
    talk.create(1).update(1, "in_progress").writes("a.py", "1\n").runs("./prove-it", "")
    caught_up()
    assert history.tasks(1)[0].evidence.check == "none"
    catch_up(history, Settings(checks=("./prove-it",)))
    assert history.tasks(1)[0].evidence.check == "passed"


def test_what_the_working_tree_showed_is_kept_once(history, talk, caught_up, with_new_rules):
    at = talk.create(1).update(1, "in_progress").runs("python fix.py", "").at
    talk.update(1, "completed")
    seen = [Edited("call", at, "/shop/a.py", 3, 0, True), Committed("c", at, "cc76de3")]
    history.add_work(f"claude:{talk.session}", seen)
    caught_up()
    history.add_work(f"claude:{talk.session}", [seen[0]._replace(added=5)])
    with_new_rules()
    evidence = history.tasks(1)[0].evidence
    assert (evidence.files, evidence.added, evidence.commits) == (("/shop/a.py",), 5, ("cc76de3",))


def test_what_was_cleared_stays_cleared(history, talk, day, with_new_rules):
    history.clear()
    history.add_work(f"claude:{talk.session}", [Edited("call", talk.at, "/secret", 3, 0, True)])
    with_new_rules()
    assert (history.runs(), list(history.sessions())) == ([], [])
    assert b"secret" not in history.path.read_bytes()


def test_what_files_showed_is_kept_when_they_are_gone(
    history, config, shop, tmp_path, caught_up, with_new_rules
):
    (tree := tmp_path / "tree").mkdir()
    (tree / ".git").write_text(f"gitdir: {shop / '.git' / 'worktrees' / 'tree'}")
    talk = Conversation(config, tree, 100.0).work(2, 3)
    put(config / "tasks" / talk.session, 2, "completed", subject="On disk")
    assert caught_up() == [("completed", ["On disk"])]
    for folder in (tree, config / "tasks"):
        shutil.rmtree(folder)
    with_new_rules()
    assert caught_up() == [("completed", ["On disk"])]
    assert history.run(1).origin.project == next(history.sessions()).project == shop
