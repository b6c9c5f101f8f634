import shutil

import pytest

from taskpanel.agents.registry import CODEX_PLAN_FLAG, TOOLS, with_plan_arguments
from tests.support.agent_files import age
from tests.support.codex import NEW, OLD, PROJECT


def names(lists):
    return [each.ref.name for each in lists]


def test_only_leads_with_plans_are_offered(codex, rollout):
    lead = rollout(NEW, "lead").play()
    rollout(NEW, "subagent").play()
    rollout(OLD, "question").play()
    assert names(codex.lists()) == names(codex.lists_of_project("SITE")) == [lead.id]
    assert (codex.latest_list().ref.name, codex.latest_list().project) == (lead.id, PROJECT)
    assert names(codex.lists_of_project("other")) == []


def test_subagents_do_not_count_among_the_latest_sessions(codex, rollout):
    lead, subagent = rollout(NEW, "lead").play(), rollout(NEW, "subagent").play()
    age(60, lead.path)
    for number in range(25):
        name = subagent.path.name.replace(subagent.id, f"{subagent.id[:-2]}{number:02}")
        shutil.copy(subagent.path, subagent.path.with_name(name))
    assert names(codex.lists()) == names(codex.lists_of_project("site")) == [lead.id]
    assert codex.latest_list().ref.name == lead.id


def test_a_list_is_found_by_the_start_of_its_id(codex, rollout):
    new, old = rollout(NEW, "plan").play(), rollout(OLD, "plan").play()
    assert names(codex.lists_by_id(new.id)) == names(codex.lists_by_id(new.id[:13].upper()))
    assert [each.project for each in codex.lists_by_id(new.id)] == [PROJECT]
    assert set(names(codex.lists_by_id(new.id[:4]))) == {new.id, old.id}
    assert names(codex.lists_by_id("../x")) == []


def test_the_home_follows_its_variable(codex, monkeypatch, tmp_path):
    assert TOOLS["codex"].homes(None) == [codex.home]
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    assert TOOLS["codex"].homes(None) == [tmp_path]


@pytest.mark.parametrize("program", ["codex", "/usr/bin/codex", "Codex.exe"])
def test_the_plan_is_turned_on_ahead_of_the_users_arguments(program):
    command = with_plan_arguments(program, "exec", "--", "go")
    assert command == (program, "-c", CODEX_PLAN_FLAG, "exec", "--", "go")


@pytest.mark.parametrize("command", [("claude", "codex"), ("codex-wrapper",)])
def test_other_commands_are_left_alone(command):
    assert with_plan_arguments(*command) == command
