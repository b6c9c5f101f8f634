"""Sessions, and the evidence of tasks, runs and sessions, as `history --json` gives them."""

import json
import os
import time

import pytest

from taskpanel import TaskList
from taskpanel.cli import main
from taskpanel.errors import NotFound
from taskpanel.history import transcripts
from taskpanel.history.archive import History
from tests.real_agents import recording
from tests.real_agents.releases import FILE, RELEASES
from tests.support.agent_files import session_id
from tests.support.conversations import Conversation
from tests.support.platforms import native

DAY = 86400
EVIDENCE = ("check", "added", "removed", "commits", "waited")


@pytest.fixture
def printed(capsys):
    def printed(*words):
        assert not main([*(words or ["history"]), "--json"])
        return json.loads(capsys.readouterr().out)

    return printed


@pytest.fixture
def start(config, shop):
    def start(digit=1, ago=900, cwd=shop):
        return Conversation(config, cwd, int(time.time()) - ago, session_id(digit))

    return start


def evidence(record):
    return tuple(round(record[key]) if key == "waited" else record[key] for key in EVIDENCE)


def test_a_session_with_no_list_has_its_subagents_work(printed, start, shop):
    talk = start().writes("a.py", "1\n2\n").runs("pytest", "1 passed in 0.1s")
    talk.write({"type": "ai-title", "aiTitle": "Rate limits"})
    talk.subagent("a").writes("b.py", "1\n")
    talk.wait(1).runs("git commit -m x", "[main cc76de3] x").ends_turn().wait(60).prompts()
    talk.runs("gh pr create", "https://github.com/a/shop/pull/7")
    found = printed()
    [session] = found["sessions"]
    assert session.pop("firstSeen") < session.pop("lastSeen")
    assert (found["runs"], session) == (
        [],
        {"id": talk.session, "kind": "claude", "title": "Rate limits", "turns": 2, "runs": []}
        | {"project": "shop", "projectPath": str(shop), "branch": "main"}
        | {"files": [str(shop / "a.py"), str(shop / "b.py")]}
        | {"tokens": {"input": 50, "output": 500, "cacheRead": 10000, "cacheWrite": 15}}
        | {"check": "none", "added": 3, "removed": 0, "commits": ["cc76de3"], "waited": 60.01}
        | {"tests": None, "passedLater": False}
        | {"pullRequest": "https://github.com/a/shop/pull/7"},
    )


def test_each_task_is_judged_on_its_own_work_and_the_run_on_all(printed, start):
    talk = start().create(1).create(2).create(3).update(1, "in_progress").writes("a.py", "1\n")
    talk.runs("pytest", "1 failed in 0.1s", has_failed=True).ends_turn().wait(60).prompts()
    talk.update(1, "completed").update(2, "in_progress").writes("b.py", "1\n2\n")
    talk.runs("pytest", "2 passed in 0.1s").runs("git commit", "[main cc76de3] x")
    talk.update(2, "completed").work(3, 1).writes("later.py", "1\n").ends_turn()
    found = printed()
    [run], [session] = found["runs"], found["sessions"]
    assert list(map(evidence, run["tasks"])) == [
        ("failed", 1, 0, [], 60),
        ("passed", 2, 0, ["cc76de3"], 0),
        (None, 0, 0, [], 0),
    ]
    assert evidence(run) == ("passed", 3, 0, ["cc76de3"], 60)
    assert (evidence(session), session["runs"]) == (("none", 4, 0, ["cc76de3"], 60), [1])
    assert run["tasks"][0]["seconds"] > 60


def test_a_forks_session_has_only_its_own_work(printed, start):
    start().writes("a.py", "1\n").wait(1).fork(session_id(2)).writes("b.py", "1\n2\n")
    assert [each["added"] for each in printed()["sessions"]] == [2, 1]


@pytest.mark.parametrize(
    ("filters", "digits"),
    [
        (["--since", "5m"], "2"),
        (["--project", "shop"], "31"),
        (["--search", "LIMITS"], "2"),
        (["--search", "Task 1"], "3"),
        (["11111"], "1"),
        (["api"], "2"),
    ],
)
def test_the_filters_cover_sessions(printed, start, tmp_path, filters, digits):
    start(1, 900).writes("a.py", "1\n")
    start(2, 60, tmp_path / "api").writes("limits.py", "1\n")
    start(3, 600).create(1)
    assert "".join(each["id"][0] for each in printed("history", *filters)["sessions"]) == digits


def test_clearing_forgets_sessions(printed, start):
    start().writes("a.py", "1\n")
    assert printed()["sessions"]
    main(["history", "--clear"])
    assert printed() == {"runs": [], "sessions": []}


def test_the_work_of_a_task_a_run_and_a_session_can_be_found_again(printed, start, config):
    talk = start().create(1).create(2).work(1, 5, "a.py")
    began = talk.update(2, "in_progress").at
    talk.subagent("a").writes("b.py", "1\n")
    ended = talk.wait(1).update(2, "completed").at
    printed()
    lead, helper = History().evidence_of(1, "2").sources
    assert lead[:4] == ("claude", config, f"claude:{talk.session}", [(began, ended)])
    assert helper.transcript_key.endswith("agent-a")
    assert [len(each.spans) for each in History().evidence_of(1).sources] == [2, 2]
    assert len(History().session("1111").evidence.sources) == 2
    for ask in (lambda: History().evidence_of(1, "9"), lambda: History().session("9")):
        with pytest.raises(NotFound):
            ask()


def calls_taskpanel(talk, name, given, write):
    """The agent's call is open while `write` changes the list."""
    talk.at = time.time() - 0.05
    talk.reply({"type": "tool_use", "id": (call := f"call{talk.at}"), "name": name, "input": given})
    write()
    talk.at = time.time()
    talk.prompts([{"type": "tool_result", "tool_use_id": call, "content": "1"}])


@pytest.mark.parametrize(
    ("tool", "given"),
    [("Bash", {"command": "taskpanel task claim"}), ("mcp__taskpanel__task_claim", {})],
)
@pytest.mark.parametrize("imports_first", [False, True])
def test_a_task_that_is_claimed_by_a_command_or_mcp_gets_its_agents_work(
    printed, start, tool, given, imports_first
):
    tasks, talk, other = TaskList("work"), start(1, 60), start(2, 60)
    tasks.import_checklist("By the agent\nBy a person")
    tasks.claim("2", owner="me")
    time.sleep(0.1)
    calls_taskpanel(talk, tool, given, lambda: tasks.claim("1", owner="codex"))
    if imports_first:
        printed()
    other.at = talk.at
    other.writes("other.py", "1\n")
    talk.writes("a.py", "1\n2\n").runs("pytest", "1 failed in 0.1s", has_failed=True)
    found = printed()
    [run] = found["runs"]
    assert [evidence(each)[:2] for each in run["tasks"]] == [("failed", 2), (None, 0)]
    assert (run["project"], run["kind"]) == ("shop", "claude")
    assert {each["id"][0]: each["runs"] for each in found["sessions"]} == {"1": [1], "2": []}


def ticks(talk, plan, *subjects):
    lines = [f"{sign}- [{box}] {each}" for each in subjects for sign, box in ("- ", "+x")]
    for each in subjects:
        plan.write_text(plan.read_text().replace(f"[ ] {each}", f"[x] {each}"))
    patch = [{"oldStart": 1, "oldLines": 1, "newStart": 1, "newLines": 1, "lines": lines}]
    result = {"filePath": str(plan), "structuredPatch": patch}
    return talk.call("Edit", {"file_path": str(plan)}, result)


@pytest.fixture
def plan(shop):
    subjects = ["Dig", "Pour", "Level", "Build", "Paint"]
    (plan := shop / "TODO.md").write_text("- [x] Old\n" + "".join(f"- [ ] {s}\n" for s in subjects))
    return plan


@pytest.mark.parametrize("imports_between", [False, True])
def test_each_tick_counts_once_and_gets_the_work_since_the_tick_before(
    printed, start, plan, imports_between
):
    talk = start().writes("before.py", "1\n").ends_turn().prompts().writes("dig.py", "1\n")
    ticks(talk, plan, "Dig").writes("pour.py", "1\n2\n").runs("pytest", "1 passed in 0.1s")
    if imports_between:
        printed()
    ticks(ticks(talk, plan, "Pour"), plan, "Level").wait(60)
    ticks(start(2, 60).writes("build.py", "1\n"), plan, "Dig", "Build")
    [run] = printed()["runs"]
    assert (run["id"], run["list"], run["done"], run["total"]) == (1, "TODO.md", 4, 5)
    assert [(each["subject"], *evidence(each)[:2], each["shared"]) for each in run["tasks"]] == [
        ("Dig", "none", 1, False),
        ("Pour", "passed", 2, True),
        ("Level", "passed", 2, True),
        ("Build", "none", 1, False),
        ("Paint", None, 0, False),
    ]


def boxes(printed):
    [run] = printed()["runs"]
    return [(each["subject"], each["status"] == "completed") for each in run["tasks"]]


def rewrite(plan, text, later=0):
    plan.write_text(text)
    os.utime(plan, (time.time() + later,) * 2)


@pytest.mark.parametrize("imports_between", [False, True])
def test_a_box_that_is_unticked_again_is_left(printed, start, plan, imports_between):
    plan.write_text("- [ ] Dig\n- [ ] Pour\n")
    talk = ticks(start(), plan, "Dig", "Pour")
    if imports_between:
        printed()
    rewrite(plan, "- [ ] Dig\n- [x] Pour\n", 1)
    assert boxes(printed) == [("Pour", True), ("Dig", False)]
    ticks(talk.wait(901), plan, "Dig")
    assert boxes(printed) == [("Pour", True), ("Dig", True)]


@pytest.mark.parametrize("later", [1, 2 * DAY])
def test_a_box_that_the_user_ticks_is_not_left(printed, start, plan, later):
    plan.write_text("- [ ] Dig\n- [ ] Pour\n")
    ticks(start(), plan, "Dig")
    assert boxes(printed) == [("Dig", True), ("Pour", False)]
    rewrite(plan, "- [x] Dig\n- [x] Pour\n", later)
    assert boxes(printed) == [("Dig", True)]


@pytest.mark.parametrize("why", ["it is used again days later", "another branch is checked out"])
def test_work_stays_done_when_its_plan_is_open_for_another_reason(printed, start, plan, shop, why):
    plan.write_text("- [ ] Dig\n")
    ticks(start(), plan, "Dig")
    printed()
    if "branch" in why:
        (shop / ".git" / "HEAD").write_text("ref: refs/heads/other\n")
    rewrite(plan, "- [ ] Dig\n", 1 if "branch" in why else 2 * DAY)
    assert boxes(printed) == [("Dig", True)]


@pytest.mark.parametrize("ticked", [0, 1])
def test_two_boxes_that_read_the_same_are_two_tasks(printed, start, plan, ticked):
    lines = ["- [ ] Commit\n", "- [ ] Commit\n"]
    talk = start()
    for index, expected in ((ticked, False), (1 - ticked, True)):
        lines[index] = "- [x] Commit\n"
        rewrite(plan, "".join(lines), -900)
        hunk = {"oldStart": index + 1, "newStart": index + 1, "oldLines": 1, "newLines": 1}
        patch = [hunk | {"lines": ["-- [ ] Commit", "+- [x] Commit"]}]
        result = {"filePath": str(plan), "structuredPatch": patch}
        talk.call("Edit", {"file_path": str(plan)}, result)
        assert boxes(printed) == [("Commit", True), ("Commit", expected)]


def test_yesterdays_ticks_are_not_todays_work(start, plan, capsys):
    ticks(start(1, 2 * DAY), plan, "Dig")
    ticks(start(2, 60), plan, "Pour")
    main(["report", "--since", "1h"])
    assert capsys.readouterr().out.splitlines()[1:] == [
        *["- [x] Pour", "- [ ] Level", "- [ ] Build", "- [ ] Paint"]
    ]


def test_an_agent_with_a_list_of_its_own_has_no_markdown_plan(printed, start, plan):
    ticks(start().create(1), plan, "Dig")
    assert [run["tasks"][0]["subject"] for run in printed()["runs"]] == ["Task 1"]


@pytest.fixture
def opened(monkeypatch):
    """The first letters of the sessions whose transcripts were read."""
    opened, read = [], transcripts.BatchReader.read
    monkeypatch.setattr(
        transcripts.BatchReader,
        "read",
        lambda self, job: opened.append(job.transcript.path.name[0]) or read(self, job),
    )
    return opened


def leave(talk):
    os.utime(talk.path, (talk.at, talk.at))


def test_an_import_reads_only_as_far_back_as_is_asked(printed, start, opened):
    leave(start(1, 9 * DAY).create(1, "Old").work(1, 1))
    start(2, 60).create(1, "New").work(1, 1)
    assert (len(printed("report", "--since", "1h")["runs"]), opened) == (1, ["2"])
    assert (len(printed()["runs"]), opened) == (2, ["2", "1"])


def test_it_reads_further_back_for_tasks_that_were_planned_before(printed, start, opened):
    old, planner, worker = start(1, 30 * DAY), start(2, 2 * DAY), start(3, 60)
    planner.fields["teamName"] = worker.fields["teamName"] = "auth"
    leave(old.create(1, "Old"))
    leave(planner.create(1, "Planned"))
    worker.work(1, 1)
    [run] = printed("report", "--since", "1h")["runs"]
    assert (run["tasks"][0]["subject"], run["done"], opened) == ("Planned", 1, ["3", "2"])


def test_no_prompt_reply_command_output_or_file_content_is_in_a_file_of_ours(
    printed, start, plan, home
):
    mark = "ZQXMARK"
    talk = start().prompts(f"Do {mark}").writes("a.py", f"{mark}\n")
    talk.runs(f"cd {mark} && {mark}=1 pytest -k {mark} | tail", f"{mark}\n1 failed in 0.1s")
    talk.runs(f"git commit -m {mark}", f"[main cc76de3] {mark}").runs(f"taskpanel {mark}", mark)
    talk.call("AskUserQuestion", {"questions": [{"question": mark}]}, {})
    talk.call("Agent", {"description": mark, "prompt": mark}, {})
    talk.subagent("a", description=mark).prompts(mark).writes("b.py", mark).ends_turn(mark)
    ticks(talk, plan, "Dig").create(1).work(1, 1).ends_turn(f"Done {mark}").prompts(mark)
    # These calls have no result yet, so the stored cursor must get them back.
    for name, given in (
        ("Write", {"file_path": "c", "content": mark}),
        ("Bash", {"command": mark}),
    ):
        talk.reply({"type": "tool_use", "id": name, "name": name, "input": given})
    found = printed()
    assert (len(found["runs"]), found["sessions"][0]["check"]) == (2, "unclear")
    ours = [path for path in home.rglob("*") if path.is_file() and ".claude" not in path.parts]
    assert History().path in ours
    assert [path for path in ours if mark.encode() in path.read_bytes()] == []


@pytest.mark.parametrize("name", sorted(path.stem for path in recording.RECORDINGS.glob("*.json")))
def test_each_real_agents_run_is_a_session_with_evidence_and_no_private_text(printed, home, name):
    """The word "marked" is in the run's prompt, reply, commands, output and file."""
    recording.unpack(recording.load(name), home)
    found = printed()
    [session] = found["sessions"]
    assert (session["kind"], session["turns"]) == (RELEASES[name].kind, 1)
    # Pi does not record what a file held before it was written, so that write has no count.
    added = 1 if name == "pi" else 2
    assert (session["files"], *evidence(session)[:3]) == ([native(FILE)], "failed", added, 1)
    assert session["tokens"]["output"] > 0
    assert session["runs"] == [run["id"] for run in found["runs"]] == [1] * RELEASES[name].has_plan
    assert b"marked" not in History().path.read_bytes()
