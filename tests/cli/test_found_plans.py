"""An agent that keeps no list is given the Markdown plan that it works through."""

import io
import json

import pytest

from tests.support.ledgers import on_disk
from tests.support.ticking import TickingAgent

PLAN = "- [x] T001 Dig\n- [ ] T002 Pour\n- [ ] T003 Tile\n"


@pytest.fixture
def agent(config, project):
    (project / "TODO.md").write_text(PLAN)
    (project / "LATER.md").write_text("- [ ] Paint\n- [ ] Rest\n")
    return TickingAgent(config, project)


def shown(run):
    return run("status", "--json").json["list"]


def test_a_file_is_its_list_once_it_ticks_a_box_there(run, agent):
    agent.read("TODO.md")
    agent.write("pull_request_template.md", "- [ ] Tests pass\n")
    assert run("status").out == "no tasks\n"
    agent.tick("TODO.md", "T002")
    assert run("status").out == "2/3\n"
    (row,) = run("status", "--all", "--json").json["agents"]
    assert (row["list"], row["done"], row["total"], row["task"]) == ("TODO.md", 2, 3, None)


def test_the_last_one_ticked_wins_and_the_others_are_offered(run, agent):
    agent.tick("TODO.md", "T002")
    agent.tick("LATER.md", "Paint")
    assert shown(run) == "LATER.md"
    assert [line.split()[0] for line in run("lists").out.splitlines()] == ["LATER.md", "TODO.md"]
    agent.tick("TODO.md", "T003")
    assert shown(run) == "TODO.md"


def test_a_new_plan_displaces_only_one_that_is_finished(run, agent):
    agent.write("FIRST.md", "- [ ] Ask\n")
    assert shown(run) == "FIRST.md"
    agent.tick("TODO.md", "T002")
    agent.write("SECOND.md", "- [ ] Ask again\n")
    assert shown(run) == "TODO.md"
    agent.tick("TODO.md", "T003")
    agent.write("THIRD.md", "- [ ] Ask once more\n")
    assert shown(run) == "THIRD.md"


def test_a_task_for_the_agent_goes_to_its_own_list_which_then_wins(run, agent):
    agent.tick("TODO.md", "T002")
    assert run("task", "create", "Sweep", "--agent", "project").status == 0
    assert len(on_disk(agent.stand_in.list_folder)) == 1
    assert shown(run) == agent.stand_in.session


def test_the_status_line_and_a_name_reach_the_plan_too(run, agent, monkeypatch):
    agent.tick("TODO.md", "T002")
    monkeypatch.setattr(
        "sys.stdin", io.StringIO(json.dumps({"session_id": agent.stand_in.session}))
    )
    assert run("status", "--status-line").out == "2/3\n"
    assert run("status", "project").out == "2/3\n"


def test_the_diff_of_a_box_has_the_work_since_the_tick_before(run, agent):
    agent.write("floor.py", "concrete\n")
    agent.tick("TODO.md", "T002")
    agent.write("wall.py", "tiles\n")
    agent.tick("TODO.md", "T003")
    tile = run("show", "--json").json["tasks"][2]["id"]
    out = run("diff", "--task", tile).out
    assert ("+tiles" in out, "+concrete" in out) == (True, False)
