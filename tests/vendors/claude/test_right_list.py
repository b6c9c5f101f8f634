"""Cases in which the obvious list is the wrong one."""

import json
import os
import unicodedata

import pytest

from taskpanel.agents.lists.choice import FoundBy
from tests.support.agent_files import (
    age,
    append,
    created_line,
    line,
    prompt_line,
    put_repository,
    put_session,
    put_team,
    reply_line,
    session_id,
    todo,
    todo_line,
    transcript_path,
)
from tests.support.finder import Finder, live_agents
from tests.support.ledgers import put

A, B, C = map(session_id, "abc")
VARIABLE = "CLAUDE_CODE_TASK_LIST_ID"


@pytest.fixture
def past_session(config):
    def write(session, cwd, seconds_ago=3600, **fields):
        path = append(transcript_path(config, cwd, session), prompt_line(cwd=str(cwd), **fields))
        task = put(config / "tasks" / session, 1, "in_progress")
        age(seconds_ago, path, task, task.parent)
        return path

    return write


@pytest.mark.parametrize(
    ("files", "winner"),
    [
        ([], "from-environment"),
        (["user"], "user"),
        (["user", "project"], "project"),
        (["user", "project", "local"], "local"),
    ],
)
def test_settings_win_over_the_environment(config, project, monkeypatch, files, winner):
    paths = {
        "user": config / "settings.json",
        "project": project / ".claude" / "settings.json",
        "local": project / ".claude" / "settings.local.json",
    }
    for name in files:
        append(paths[name], json.dumps({"env": {VARIABLE: name}}).encode("utf-8-sig"))
    monkeypatch.setenv(VARIABLE, "from-environment")
    put_session(config, A, project)
    choice = Finder(config, project).choose()
    assert (choice.ref.name, choice.live) == (winner, bool(files))
    assert (choice.found_by is FoundBy.NAMED) == (not files), "only a named list is found complete"


@pytest.mark.parametrize(
    ("files", "winner"),
    [
        (["top shared"], A),
        (["top local", "own shared"], "top-local"),
        (["top local", "own local"], "top-local"),
        (["top shared", "own shared", "own local"], "own-local"),
    ],
)
@pytest.mark.parametrize("is_worktree", [False, True])
def test_below_the_top_an_agent_reads_only_the_repositorys_local_settings(
    config, project, files, winner, is_worktree
):
    own = project.with_name("trial") if is_worktree else project / "pkg"
    put_repository(project, worktree=own if is_worktree else None)
    for name in files:
        file = "settings.local.json" if "local" in name else "settings.json"
        path = (project if "top" in name else own) / ".claude" / file
        append(path, json.dumps({"env": {VARIABLE: name}}).encode())
    put_session(config, A, own)
    choice = Finder(config, own).choose()
    assert (choice.ref.name, choice.live) == (winner, True)


def test_a_panel_in_a_subfolder_has_the_list_of_the_top_until_an_agent_starts_there(
    config, project
):
    put_repository(project)
    append(project / ".claude" / "settings.json", json.dumps({"env": {VARIABLE: "top"}}).encode())
    finder = Finder(config, project / "pkg")
    assert finder.choose().ref.name == "top"
    put_session(config, A, project / "pkg")
    assert finder.choose().ref.name == A


@pytest.mark.parametrize("entrypoint", ["sdk-cli", "sdk-py", "sdk-ts"])
def test_a_program_that_uses_the_sdk_is_a_helper(config, project, spawn, entrypoint):
    put_session(config, A, project, spawn().pid, entrypoint="cli")
    put_session(config, B, project, spawn().pid, entrypoint=entrypoint, status="busy")
    put(config / "tasks" / B, 1)
    finder = Finder(config, project)
    assert finder.choose().ref.name == A
    assert {each.session: each.is_helper for each in finder.machine.agents} == {A: False, B: True}


def test_each_of_two_agents_is_tied_to_the_named_list_that_it_wrote(config, project, spawn):
    for session, name in ((A, "one"), (B, "two")):
        put_session(config, session, project / name, spawn().pid)
        put(config / "tasks" / name, 1, subject=name)
        append(transcript_path(config, project / name, session), created_line(1, name))
    agents = live_agents(config)
    assert {(a.session, a.list.ref.name, a.list_is_guess) for a in agents} == {
        (A, "one", False),
        (B, "two", False),
    }


def test_of_two_lists_with_the_same_task_the_one_written_then_is_the_agents(config, project):
    put_session(config, A, project)
    age(30, put(config / "tasks" / "its", 1))
    put(config / "tasks" / "another", 1)
    append(transcript_path(config, project, A), created_line(1, ago=30))
    assert live_agents(config)[0].list.ref.name == "its"


def test_a_resume_without_the_variable_is_not_tied_to_its_old_list(config, project):
    put_session(config, A, project)
    task = put(config / "tasks" / "auth", 1)
    age(3600, task, task.parent)
    append(transcript_path(config, project, A), created_line(1, ago=3600))
    assert Finder(config, project).choose().ref.name == A


def test_an_agent_in_a_worktree_is_found_from_its_repository(config, project, tmp_path):
    put_repository(project, worktree=tmp_path / "fix")
    put_session(config, A, tmp_path / "fix")
    for cwd in (project, project / "src", tmp_path / "fix"):
        agent = Finder(config, cwd).choose().agent
        assert (agent.session, agent.project, agent.branch) == (A, project, "fix")


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("helper_runs", [False, True])
def test_a_hooks_helper_never_takes_the_panel(config, project, spawn, old, helper_runs):
    put_session(config, A, project, old=old)
    age(30, append(transcript_path(config, project, A), prompt_line(cwd=str(project))))
    opening = prompt_line(entrypoint="sdk-cli", cwd=str(project))
    append(transcript_path(config, project, B), opening)
    put(config / "tasks" / B, 1)
    if helper_runs:
        put_session(config, B, project, spawn().pid, old=old, entrypoint="sdk-cli")
    choice = Finder(config, project).choose()
    assert (choice.ref.name, choice.found_by, choice.agents_here) == (A, FoundBy.AGENT, 1)
    assert [a.session for a in live_agents(config) if a.is_helper] == [B] * helper_runs


def test_an_unattended_agent_on_its_own_is_followed(config, project):
    put_session(config, A, project, entrypoint="sdk-cli")
    agent = Finder(config, project).choose().agent
    assert (agent.session, agent.is_helper) == (A, False)


@pytest.mark.parametrize("name", ["wide\u3000space", "cafe\u0301", "a" * 120 + "/" + "b" * 120])
@pytest.mark.parametrize("is_live", [True, False])
def test_unusual_folders_are_found(config, tmp_path, name, is_live):
    cwd = tmp_path / name
    path = transcript_path(config, unicodedata.normalize("NFC", str(cwd)), A)
    if len(path.parent.name) > 200:
        path = path.parent.with_name(f"{path.parent.name[:200]}-nzyvt8") / path.name
    append(path, prompt_line(cwd=str(cwd)) + todo_line(todo("Read")))
    if is_live:
        put_session(config, A, cwd)
    choice = Finder(config, cwd).choose()
    assert (choice.ref.path, choice.live, choice.list.project) == (path, is_live, cwd)


def test_with_no_agent_this_projects_last_list_comes_before_a_newer_one(
    config, project, tmp_path, past_session
):
    past_session(A, project, 3000)
    past_session(B, project, 2000)
    past_session(C, tmp_path / "other", 1000)
    choice = Finder(config, project).choose()
    assert (choice.ref.name, choice.is_elsewhere, choice.doubt) == (B, False, "not live")


def test_another_projects_list_bears_that_projects_name(config, project, tmp_path, past_session):
    past_session(C, tmp_path / "other", gitBranch="fix")
    choice = Finder(config, project).choose()
    assert (choice.heading, choice.is_elsewhere) == ("other · fix", True)


@pytest.mark.parametrize(("seconds_ago", "state"), [(5, "unknown"), (3600, "gone")])
def test_a_list_with_no_sessions_file_is_not_called_gone_while_it_is_written(
    config, project, past_session, seconds_ago, state
):
    (config / "sessions").mkdir(parents=True)
    past_session(A, project, seconds_ago)
    choice = Finder(config, project).choose()
    assert (choice.ref.name, choice.state) == (A, state)


def test_an_agent_that_has_just_exited_is_known_to_be_gone(config, project, past_session):
    append(past_session(A, project, 1), line(type="cost-state"))
    assert Finder(config, project).choose().state == "gone"


def test_an_empty_git_folder_makes_no_project(config, project):
    (project.parent / ".git").mkdir()
    put_session(config, A, project)
    assert live_agents(config)[0].project == project


def test_two_processes_on_one_session_share_a_list_and_have_their_own_ids(config, project, spawn):
    put_session(config, A, project)
    put_session(config, A, project, spawn().pid, status="waiting")
    choice = Finder(config, project, project.name).choose()
    assert (choice.ref.name, choice.state) == (A, "waiting")
    assert len({agent.id for agent in choice.agents}) == 2


def test_under_beside_the_agent_is_the_one_that_it_started(config, project, spawn):
    started = spawn().pid
    put_session(config, A, project, started)
    put_session(config, B, project, spawn().pid)
    put(config / "tasks" / B, 1)
    put(config / "tasks" / "named", 1)
    choice = Finder(config, project, under_pid=started).choose()
    assert (choice.ref.name, choice.live, choice.doubt) == (A, True, "")
    choice = Finder(config, project, "named", under_pid=started).choose()
    assert (choice.ref.name, choice.agent.session, choice.doubt) == ("named", A, "")


def test_under_beside_a_wrappers_child_counts_and_no_old_list_shows_before_it(
    config, project, spawn, past_session
):
    past_session(B, project)
    finder = Finder(config, project, under_pid=os.getpid(), under_since=1e12)
    assert finder.choose().ref is None
    put_session(config, A, project, spawn().pid)
    assert finder.choose().ref.name == A


@pytest.fixture
def named(config, tmp_path):
    return lambda name: Finder(config, tmp_path, name).choose()


def test_a_name_opens_the_one_agent_or_project_so_named(config, tmp_path, spawn, named):
    put_session(config, A, tmp_path / "shop", name="Checkout")
    put_session(config, B, tmp_path / "api", spawn().pid)
    for name in ("shop", "SHOP", "checkout"):
        assert (named(name).ref.name, named(name).found_by) == (A, FoundBy.TITLE)
    put(config / "tasks" / "shop", 1)
    assert named("shop").ref.name == "shop"


def test_an_ambiguous_name_lists_the_candidates(config, tmp_path, spawn, named):
    put_session(config, A, tmp_path / "shop", name="one")
    put_session(config, B, tmp_path / "shop", spawn().pid, name="two")
    rivals = named("shop").rivals
    assert [rival.partition(",")[0] for rival in rivals] == [f"{A} (one", f"{B} (two"]


def test_a_projects_name_opens_its_last_list_under_its_title(tmp_path, named, past_session):
    append(past_session(A, tmp_path / "shop"), line(type="custom-title", customTitle="Checkout"))
    past_session(B, tmp_path / "shop-2")
    choice = named("shop")
    assert (choice.heading, choice.found_by) == ("shop · Checkout", FoundBy.RECENT)


def test_an_old_team_whose_lead_has_no_session_is_gone(config, folder, named):
    (config / "sessions").mkdir(parents=True)
    put(folder, 1, "in_progress", owner="api")
    put_team(config, "work", A, [{"name": "api"}])
    choice = named("work")
    assert (choice.state, [member.state for member in choice.members]) == ("gone", ["gone"])


@pytest.fixture
def on_named_list(config, project, spawn):
    """The sessions file and transcript of an agent that has just written the list `mine`."""
    put(config / "tasks" / "mine", 1, "in_progress")
    lines = prompt_line(cwd=str(project)) + created_line(1)
    transcript = append(transcript_path(config, project, A), lines)
    process = spawn()
    return process, put_session(config, A, project, process.pid), transcript


def test_a_named_lists_agent_is_gone_though_another_has_no_list(config, project, on_named_list):
    put_session(config, B, project.with_name("other"))
    finder = Finder(config, project, "mine")
    assert finder.choose().live
    on_named_list[1].unlink()
    assert [finder.choose().state for _ in range(2)] == ["gone", "gone"]


@pytest.mark.parametrize("name", ["mine", None])
def test_a_named_list_is_gone_for_a_later_panel_unless_written_since(
    config, project, on_named_list, name
):
    on_named_list[0].kill()
    on_named_list[0].wait()
    assert Finder(config, project, name).choose().state == "gone"
    age(-10, config / "tasks" / "mine")
    assert Finder(config, project, name).choose().state == "unknown"


def test_an_agent_that_ends_with_no_tasks_leaves_no_other_projects_list(
    config, project, past_session
):
    past_session(B, project.with_name("other"))
    path, finder = put_session(config, A, project), Finder(config, project)
    own = finder.choose().ref
    path.unlink()
    assert [(finder.choose().ref, finder.last.state) for _ in range(2)] == [(own, "gone")] * 2


@pytest.mark.parametrize("is_live", [True, False])
def test_a_project_is_found_however_its_accent_is_stored(config, project, past_session, is_live):
    past_session(A, cafe := project.with_name("cafe\u0301"))
    if is_live:
        put_session(config, A, cafe)
    assert Finder(config, project, "Caf\u00e9").choose().ref.name == A


def test_a_fork_of_an_unattended_session_leaves_its_list_behind(config, project):
    put(config / "tasks" / A, 1)
    call = reply_line(("c1", "TaskCreate", {}), ago=600, requestSessionId=A)
    append(transcript_path(config, project, B), call + created_line(1, ago=600))
    put_session(config, B, project)
    assert Finder(config, project).choose().agent.left_behind.name == A
