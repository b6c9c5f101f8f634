"""Which list a typed name leads to, and whether its agent is known to be gone."""

import os
import shutil

import pytest

from taskpanel.agents.lists.choice import FoundBy
from taskpanel.agents.lists.requests import folder_ref
from taskpanel.errors import NotFound
from taskpanel.ledger.finding import exact_ledger, ledger_ref, similar_names
from tests.support.agent_files import (
    age,
    append,
    put_session,
    put_team,
    session_id,
    todo,
    todo_line,
    transcript_path,
)
from tests.support.finder import Finder
from tests.support.ledgers import put
from tests.support.platforms import not_on_windows

A, B = map(session_id, "ab")


@pytest.fixture
def finder_for(config, project):
    def make(name, *lists):
        for each in lists:
            put(config / "tasks" / each, 1)
        return Finder(config, project, name)

    return make


def found(finder):
    choice = finder.choose()
    return choice.ref.name, choice.found_by


@pytest.mark.parametrize(("name", "stored"), [("My Team.v2/é", "My-Team-v2--"), ("../x", "---x")])
def test_an_id_maps_to_a_folder_as_the_agent_maps_it(config, name, stored):
    assert ledger_ref(config, name).path == config / "tasks" / stored


def test_an_empty_name_is_no_list(config):
    with pytest.raises(NotFound):
        ledger_ref(config, "")


def test_a_look_alike_ledger_is_named_after_its_project(project):
    assert folder_ref(project / ".tasks").name == project.name


def test_an_exact_name_beats_a_longer_one(finder_for):
    assert found(finder_for("work", "work", "work-2")) == ("work", FoundBy.NAMED)


def test_a_unique_prefix_finds_its_list_and_is_marked_as_one(finder_for):
    assert found(finder_for("aaaa", A, B)) == (A, FoundBy.PREFIX)


def test_a_prefix_of_several_picks_none_and_names_them(finder_for):
    choice = finder_for("web", "web-a", "web-b").choose()
    assert (choice.ref.name, choice.rivals) == ("web", ("web-a", "web-b"))


def test_a_prefix_keeps_its_list_until_one_has_that_very_name(finder_for, config):
    finder = finder_for("web", "web-a")
    finder.choose()
    put(config / "tasks" / "web-b", 1)
    assert found(finder) == ("web-a", FoundBy.PREFIX)
    shutil.rmtree(config / "tasks")
    assert found(finder) == ("web-a", FoundBy.PREFIX)
    put(config / "tasks" / "web", 1)
    assert found(finder) == ("web", FoundBy.NAMED)


@not_on_windows("two folders whose names differ only in case")
def test_a_teams_name_finds_its_list_before_during_and_after_the_team(finder_for, config):
    finder = finder_for("Auth Team")
    assert found(finder) == ("Auth-Team", FoundBy.NAMED)
    put_team(config, "auth-team", A, name="Auth Team")
    assert found(finder) == ("auth-team", FoundBy.NAMED)
    put(config / "tasks" / "auth-team", 1)
    shutil.rmtree(config / "teams")
    assert found(finder) == ("auth-team", FoundBy.PREFIX)


def test_on_a_disk_that_ignores_case_the_folders_own_spelling_is_used(config, folder, monkeypatch):
    put(folder, 1)
    monkeypatch.setattr(os.path, "isdir", lambda path: str(path).lower() == str(folder).lower())
    assert exact_ledger(config, "WORK").path == folder


def test_a_leads_session_id_finds_its_teams_list(finder_for, config, project):
    put_session(config, A, project)
    put_team(config, "auth", A)
    assert found(finder_for(A)) == ("auth", FoundBy.NAMED)


def test_a_list_that_is_not_there_comes_with_similar_names(finder_for):
    ref = finder_for("auth-rewrok", "auth-rework", "billing", A).choose().ref
    assert (ref.name, similar_names(ref)) == ("auth-rewrok", ("auth-rework",))


def test_a_session_id_opens_its_todos_until_it_has_a_ledger(finder_for, config, project):
    finder = finder_for(A)
    old_file = append(config / "todos" / f"{A}-agent-{A}.json", b"[]")
    transcript = append(transcript_path(config, project, A), todo_line(todo("Read")))
    assert finder.choose().ref.path == transcript
    old_file.write_text('[{"content": "Read", "status": "pending"}]')
    assert finder.choose().ref.path == old_file
    put(config / "tasks" / A, 1)
    assert finder.choose().ref.kind == "ledger"


def test_a_sessions_list_with_no_agent_is_known_to_be_left(finder_for, config, project):
    finder = finder_for(A, A)
    age(3600, config / "tasks" / A)
    assert finder.choose().gone_since is None, "with no sessions folder, we cannot know"
    put_session(config, B, project)
    assert finder.choose().gone_since is not None
    put_session(config, A, project)
    choice = finder.choose()
    assert (choice.live, choice.gone_since) == (True, None)


def test_a_named_list_is_left_once_the_agent_that_may_write_it_ends(finder_for, config, project):
    session_file = put_session(config, A, project)
    finder = finder_for("work", "work")
    assert finder.choose().gone_since is None
    session_file.unlink()
    assert finder.choose().gone_since is not None


def test_an_agent_that_proves_to_have_its_own_list_says_nothing_of_ours(
    finder_for, config, project
):
    session_file = put_session(config, A, project)
    finder = finder_for("work", "work")
    finder.choose()
    put(config / "tasks" / A, 1)
    assert finder.choose().gone_since is None
    session_file.unlink()
    assert finder.choose().gone_since is None


def test_an_agent_that_ends_says_nothing_of_another_programs_ledger(config, project):
    session_file = put_session(config, A, project)
    put(project / ".tasks", 1)
    finder = Finder(config, project, folder=project / ".tasks")
    finder.choose()
    session_file.unlink()
    assert finder.choose().gone_since is None
