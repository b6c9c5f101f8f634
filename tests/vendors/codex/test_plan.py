import json
from itertools import groupby

import pytest

from taskpanel.vendors.codex.rollouts import UNKNOWN_FORMAT
from tests.support.codex import NEW, OLD, marks, recorded, update

COMMAND = "await tools.exec_command({cmd: 'make'});"


def shown(source):
    source.read(source.names())
    return marks(source.tasks) + (" (old)" if source.outdated else "")


def opened(codex, rollout, reach=None):
    return codex.open(rollout.ref, reach)


THREE_STEPS = [
    "Read the code> Write the fix. Run the tests.",
    "Read the code+ Write the fix> Run the tests.",
    "Read the code+ Write the fix+ Run the tests>",
    "Read the code+ Write the fix+ Run the tests+",
]


@pytest.mark.parametrize(
    ("version", "name", "plans"),
    [
        (NEW, "plan", THREE_STEPS),
        (OLD, "plan", THREE_STEPS),
        (NEW, "plain-calls", ["A> B.", "A+ B>"]),
        (OLD, "plain-calls", ["A> B.", "A+ B>"]),
        # As Codex itself printed them, but old after a script threw and after a computed plan.
        (
            NEW,
            "scripts",
            ["A> B.", "A+ B>", "A+ B> (old)", "A+ B.", "A+ B. (old)", "A+ B+ C>", "A+ B+ C+"],
        ),
        (NEW, "subagent", ["Sub step>"]),
    ],
)
def test_a_recording_shows_the_same_followed_or_opened_at_any_line(
    codex, rollout, version, name, plans
):
    log = rollout(version, name)
    source, seen = opened(codex, log), []
    for _ in log.steps():
        seen.append(shown(source))
        late = opened(codex, log)
        assert (shown(late), late.tasks) == (seen[-1], source.tasks)
    assert [plan for plan, _ in groupby(seen)] == ["", *plans]


def test_a_step_has_the_age_that_the_rollout_tells(codex, rollout):
    log = rollout(OLD, "plan").play("Plan updated").play("Plan updated")
    began = log.now
    source = opened(codex, log.play("built"))
    assert source.read(source.names()).seen[1].since == began


def test_a_fork_goes_on_from_its_parents_plan_as_it_was(codex, rollout):
    parent, fork = rollout(NEW, "parent").play(), rollout(NEW, "fork").play("session_meta")
    parent.now += 60
    parent.script(update("Later"))
    source = opened(codex, fork)
    assert shown(source) == "Read the code+ Write the fix>"
    fork.play()
    assert shown(source) == "Read the code+ Add a test> Write the fix+ (old)"
    assert [task.id for task in source.tasks] == ["1", "3", "2"]


def test_a_scripts_first_call_shows_at_once_and_a_later_one_when_it_ends(codex, begun):
    source = opened(codex, begun)
    begun.script(update("A") + COMMAND + update("A", status="completed"), answer=None)
    assert shown(source) == "A."
    begun.answer("what the script passed to notify")
    assert shown(source) == "A."
    begun.answer("Script completed\n")
    assert shown(source) == "A+"


@pytest.mark.parametrize(
    ("script", "answer", "result"),
    [
        (COMMAND + update("B"), "Script failed\nScript error:\nrejected", "A."),
        (COMMAND + update("B") + COMMAND, "Script failed\nScript error:\nrejected", "A. (old)"),
        (COMMAND + update("B"), "aborted by user after 2.6s", "A."),
        (update("B") + COMMAND, "aborted by user after 2.6s", "B."),
        (update("B") + COMMAND, "Script failed\nScript error:\nupdate_plan is not allowed", "A."),
        (update("B", status="done") + COMMAND, None, "A."),
        (update("B") + "x.y", "Script failed\nScript error:\nexec_main.mjs:1:80", "A. (old)"),
        (update(), "Script completed", ""),
    ],
)
def test_a_script_counts_as_far_as_it_ran(codex, begun, script, answer, result):
    assert shown(opened(codex, begun.script(update("A")).script(script, answer))) == result


def test_a_plan_shown_ahead_of_its_refusal_is_taken_back(codex, begun):
    source = opened(codex, begun.script(update("A")).script(update("B") + COMMAND, answer=None))
    assert shown(source) == "B."
    begun.answer("Script failed\nScript error:\nupdate_plan is not allowed")
    assert shown(source) == "A."


def test_a_status_that_a_later_version_takes_is_kept(codex, begun):
    arguments = json.dumps({"plan": [{"step": "A", "status": "cancelled"}]})
    begun.add("function_call", call_id="c", name="update_plan", arguments=arguments)
    source = opened(codex, begun.add("function_call_output", call_id="c", output="Plan updated"))
    shown(source)
    assert [task.other_status for task in source.tasks] == ["cancelled"]


def test_a_rollout_of_mid_2025_has_no_wrappers(codex, rollout):
    log = rollout(OLD, "plan")
    header, *items = (json.loads(line)["payload"] for line in log.rest)
    for item in [{"id": log.id, "timestamp": header["timestamp"]}, *items]:
        log.write(json.dumps(item) + "\n")
    assert shown(opened(codex, log)) == THREE_STEPS[-1]


def test_half_a_line_waits_for_its_end(codex, rollout):
    log = rollout(NEW, "plan")
    source, text = opened(codex, log), "".join(log.rest)
    for start in range(0, len(text), 97):
        log.write(text[start : start + 97])
        shown(source)
        assert not source.problems
    assert shown(source) == THREE_STEPS[-1]


def test_a_huge_line_between_call_and_answer_is_passed(codex, begun):
    begun.script(update("A"), answer=None).add("message", text="x" * 3 * 2**20)
    assert shown(opened(codex, begun.answer("Script completed"))) == "A."
    assert shown(opened(codex, begun, reach=2**20)) == ""


def test_an_archived_rollout_is_found_and_a_deleted_one_is_empty(codex, begun):
    source = opened(codex, begun.script(update("A")))
    (archive := codex.home / "archived_sessions").mkdir()
    moved = begun.path.rename(archive / begun.path.name)
    assert shown(source) == "A."
    moved.unlink()
    assert (shown(source), source.problems) == ("", {})


def test_an_unknown_format_is_one_problem_until_it_is_mended(codex, rollout):
    log = rollout(NEW, "plan").write('{"format": 9}\n')
    source = opened(codex, log)
    assert (shown(source), list(source.problems.values())) == ("", [UNKNOWN_FORMAT])
    log.path.write_text("".join(recorded(NEW, "plan")))
    assert (shown(source), source.problems) == (THREE_STEPS[-1], {})
