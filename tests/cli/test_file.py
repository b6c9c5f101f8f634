"""`--file` in the commands that read a list."""

import json
from contextlib import closing

import pytest

from taskpanel.cli.following import views_of

PLAN = """# Shed
## Ground
- [x] T001 Dig
- [ ] T002 Pour
\t- Let it dry
## Roof
- [ ] T003 Tile
"""


@pytest.fixture
def plan(project):
    path = project / "TODO.md"
    path.write_text(PLAN)
    return path


def test_show_prints_sections_with_their_counts(run, plan):
    lines = run("show", "--file", "TODO.md", "--ascii").out.splitlines()
    assert [lines[0], lines[1], lines[4]] == ["TODO.md  1/3", "Ground  1/2", "Roof  0/1"]
    assert run("status", "--file", plan).out == "1/3\n"


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + PLAN,
        PLAN.replace("\n", "\r\n"),
        PLAN.replace("\t", "  ").replace("] ", "]\t").replace("- [", "-\t["),
        PLAN.replace("- [", "* ["),
        PLAN.replace("- [", "+ ["),
        PLAN.replace("[x]", "[X]"),
    ],
    ids=["BOM", "CRLF", "tabs", "stars", "pluses", "capital X"],
)
def test_each_way_of_saving_a_plan_gives_the_same_tasks(run, plan, variant):
    clean = run("show", "--file", plan, "--json").json
    plan.write_bytes(variant.encode())
    assert run("show", "--file", plan, "--json").json == clean
    assert [task["description"] for task in clean["tasks"]] == ["", "- Let it dry", ""]


def test_a_file_that_is_no_plan_gets_a_message(run, project):
    assert "TODO.md does not exist" in run("show", "--file", "TODO.md").err
    (project / "TODO.md").write_text("# Later\n")
    assert "TODO.md: the file has no tasks" in run("show", "--file", "TODO.md").err
    assert "is a folder" in run("show", "--file", project).err
    assert "--file a plan" in run("show", "--dir", "TODO.md").err
    assert "give only one" in run("show", "work", "--file", "TODO.md").err


def test_wait_ends_when_every_box_is_ticked(run, plan):
    assert run("wait", "--file", plan, "--timeout", 0).status == 124
    plan.write_text(PLAN.replace("[ ]", "[x]"))
    assert run("wait", "--file", plan, "--timeout", 0).status == 0


def test_events_tell_of_a_tick_and_not_of_the_save_around_it(run, plan, monkeypatch):
    def views_around_a_save(*arguments, **options):
        with closing(views_of(*arguments, **options | {"timeout": 30})) as views:
            yield next(views)
            plan.write_text("")
            plan.unlink()
            plan.with_suffix(".new").write_text(PLAN.replace("[ ] T003", "[x] T003"))
            plan.with_suffix(".new").replace(plan)
            for view in views:
                yield view
                if view.snapshot.done == 2:
                    return

    monkeypatch.setattr("taskpanel.cli.following.views_of", views_around_a_save)
    (event,) = map(json.loads, run("events", "--file", plan).out.splitlines())
    assert (event["type"], event["list"], event["task"]["id"]) == ("task.updated", "TODO.md", "3")


def test_task_list_and_get_read_a_file(run, plan):
    assert "T003 Tile" in run("task", "list", "--file", plan).out
    assert "Let it dry" in run("task", "get", "2", "--file", plan).out


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        ("```\nmake\n\n- [ ] Pour\n\n```\nls\n```\n", "the box on line 6 may be a task"),
        ("- [ ]\n  Pour\n", "the box on line 3 has no text"),
    ],
)
def test_a_plan_with_a_box_in_doubt_is_never_complete(run, plan, rest, reason):
    plan.write_text(f"- [x] Dig\n\n{rest}")
    assert run("wait", "--file", plan, "--timeout", 0).status == 124
    assert reason in run("show", "--file", plan).err
    assert reason in run("status", "--file", plan).out
