"""Which edits and commands tick a box or write a plan."""

import difflib
import os
import subprocess
import sys
import time

import pytest

from taskpanel.agents.events import CommandRan, FileEdited
from taskpanel.agents.transcripts.markdown_plans import plan_edits, ticked_tasks

PLAN = """\
## Ground
- [x] T001 Dig
- [ ] T002 [P] Pour the floor
- [ ] T003 Let it dry
- [ ] Sweep up
"""
POUR, DRY = "T002 [P] Pour the floor", "T003 Let it dry"


@pytest.fixture
def edit(tmp_path):
    def edit(before, after, name="tasks.md"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(after.encode())
        lines = difflib.unified_diff(before.split("\n"), after.split("\n"), lineterm="")
        diff = "\n".join(list(lines)[2:])
        event = FileEdited("call", 5.0, str(path), diff, "updated" if before else "created")
        return plan_edits(event, tmp_path)

    return edit


def subjects(edits):
    return [task.subject for each in edits for task in ticked_tasks(each)]


@pytest.mark.parametrize(
    ("after", "ticked"),
    [
        (PLAN.replace("[ ] T002", "[X] T002"), [POUR]),
        (PLAN.replace("[ ] T", "[x] T"), [POUR, DRY]),
        (PLAN.replace("[ ] Sweep up", "[x] Sweep up (twice)"), ["Sweep up (twice)"]),
        (PLAN.replace("[ ] T003 Let it dry", "[x] T003 Dry it"), ["T003 Dry it"]),
        (PLAN.replace("[ ] T003", "[x] T003").replace("\n", "\r\n"), [DRY]),
    ],
    ids=["one", "two", "with a note", "reworded", "with new line endings"],
)
def test_an_edit_names_the_boxes_that_it_ticked(edit, after, ticked):
    assert subjects(edit(PLAN, after)) == ticked


@pytest.mark.parametrize(
    "after",
    [
        PLAN.replace("- [x] T001 Dig\n", "") + "- [x] T001 Dig\n",
        PLAN.replace("[x]", "[ ]"),
        PLAN + "- [ ] Paint\n- [ ] Rest\n",
        PLAN.replace("Ground", "Floor"),
    ],
    ids=["moved", "unticked", "added", "retitled"],
)
def test_other_edits_are_no_ticks(edit, after):
    assert not edit(PLAN, after)


def test_a_step_that_recurs_is_told_by_its_line(edit):
    plan = "## Door\n- [{}] **Write the test**\n## Roof\n- [{}] **Write the test**\n"
    first = edit(plan.format(" ", " "), plan.format("x", " "))
    second = edit(plan.format("x", " "), plan.format("x", "x"))
    assert subjects([*first, *second]) == ["Write the test (Door)", "Write the test (Roof)"]


def test_a_tick_outlives_its_file(edit, tmp_path):
    found = edit(PLAN, PLAN.replace("[ ] T003", "[x] T003"))
    (tmp_path / "tasks.md").unlink()
    assert subjects(found) == [DRY]


def test_a_new_plan_has_no_ticks(edit):
    (found,) = edit("", PLAN)
    assert (found.is_new_plan, found.ticked) == (True, ())
    assert not edit("", "Write a box so:\n```\n- [ ] Dig\n```\n")
    assert not edit("", "# Summary\n- [x] Dug\n")


@pytest.mark.parametrize(
    "name",
    [
        ".github/pull_request_template.md",
        ".github/PULL_REQUEST_TEMPLATE/fix.md",
        ".gitlab/merge_request_templates/Default.md",
        "pr-body.md",
        "plan.txt",
    ],
)
def test_a_form_is_no_plan(edit, name):
    assert not edit("", PLAN, name)
    assert not edit(PLAN, PLAN.replace("[ ]", "[x]"), name)


@pytest.fixture
def shell(tmp_path):
    """Runs a command beside a plan that was last written an hour ago."""
    if sys.platform != "linux":
        pytest.skip("the commands are for GNU sed")
    path = tmp_path / "specs" / "tasks.md"
    path.parent.mkdir()
    path.write_text(PLAN)
    os.utime(path, (time.time() - 3600,) * 2)

    def shell(command):
        started = time.time()
        status = subprocess.run(["sh", "-c", command], cwd=tmp_path, check=False).returncode
        return plan_edits(CommandRan("call", time.time(), command, status, "", started), tmp_path)

    return shell


@pytest.mark.parametrize(
    ("command", "ticked"),
    [
        (r"sed -i 's/- \[ \] T002/- [X] T002/' specs/tasks.md; echo after T001", [POUR]),
        (r"cd specs && sed -i -E 's/\[ \] (T00[23])/\[x\] \1/' tasks.md", [POUR, DRY]),
        (r'for t in T002 T003; do sed -i "s/\[ \] $t/[x] $t/" specs/tasks.md; done', [POUR, DRY]),
        (r"sed -i 's/\[ \] Sweep/[x] Sweep/' specs/tasks.md", ["Sweep up"]),
        (r"sed -i '4s/\[ \]/[x]/' specs/tasks.md", []),
    ],
)
def test_a_command_ticks_the_boxes_that_it_names(shell, command, ticked):
    found = shell(command)
    assert [each.ref.name for each in found] == ["specs/tasks.md"]
    assert subjects(found) == ticked


def test_a_command_that_the_file_does_not_bear_out_ticks_nothing(shell):
    assert not shell(r"grep '\[x\] T001' specs/tasks.md")
    assert not shell(r"sed 's/\[ \] T002/[x] T002/' specs/tasks.md")
    assert not shell(r"false && sed -i 's/\[ \] T001/[x] T001/' specs/tasks.md")
    assert not subjects(shell(r"sed -i 's/\[ \] T003 Typo/[x] T003/' specs/tasks.md"))


def test_a_command_can_write_a_new_plan(shell):
    (found,) = shell(f"cat > TODO.md <<'EOF'\n{PLAN}EOF")
    assert (found.ref.name, found.is_new_plan, found.ticked) == ("TODO.md", True, ())


@pytest.mark.parametrize(
    "command",
    [
        r"""sed -i 's/\[ \] T002/[x] T002/' 'our specs/my plan.md'""",
        r"""sed -i "s/\[ \] T002/[x] T002/" "our specs/my plan.md" && echo done""",
        r"""sed -i 's/\[\ \] T002/[x] T002/' our\ specs/my\ plan.md""",
        r"""cd "our specs" && sed -i 's/\[ \] T002/[x] T002/' 'my plan.md'""",
        r"""sh -c "cd our\ specs; sed -i s/'\[ \] T002'/'[x] T002'/ my\ plan.md" """,
    ],
)
def test_a_name_with_spaces_is_ticked_like_any_other(shell, tmp_path, command):
    (tmp_path / "our specs").mkdir()
    for name in ("plan.md", "our specs/plan.md", "our specs/my plan.md"):
        (tmp_path / name).write_text(PLAN)
    found = shell(command)
    assert ([each.ref.name for each in found], subjects(found)) == (["my plan.md"], [POUR])


def test_a_new_plan_can_have_spaces_in_its_name(shell):
    (found,) = shell(f"cat > 'my plan.md' <<'EOF'\n{PLAN}EOF")
    assert (found.ref.name, found.is_new_plan) == ("my plan.md", True)


def test_a_long_word_in_a_command_takes_linear_time(tmp_path):
    # A search that began anew at each of its characters would take hours.
    (tmp_path / "plan.md").write_text(PLAN)
    command = f"sed -i 's/\\[ \\] T001/[x] T001/' plan.md; base64 -d <<< {'QUJD' * 250_000}"
    found = plan_edits(CommandRan("call", 5.0, command, 0), tmp_path)
    assert subjects(found) == ["T001 Dig"]
