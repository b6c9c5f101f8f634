"""The events that Claude Code's transcripts give, beyond what the contract of all vendors asks."""

import json
import shutil
from pathlib import Path

import pytest

from taskpanel.agents import events as ev
from taskpanel.agents.transcripts.reading import Span
from taskpanel.clock import Clock
from taskpanel.system.json_lines import MAX_LINE_BYTES
from tests.support.agent_files import (
    append,
    iso,
    line,
    prompt_line,
    put_session,
    reply_line,
    result_line,
    session_id,
    transcript_path,
)
from tests.support.homes import Home
from tests.support.platforms import native

RECORDINGS = Path(__file__).parents[2] / "fixtures" / "history" / "claude"
A = session_id("a")
TIMED_OUT = (
    "Command did not complete within its 9s timeout and was moved to the background (ID: b1)"
)


@pytest.fixture
def provider(config):
    return Home("claude", config, Clock())


@pytest.fixture
def path(config, project):
    return append(transcript_path(config, project, A), prompt_line(cwd=str(project), sessionId=A))


@pytest.fixture
def recorded(config):
    return lambda name: shutil.copytree(RECORDINGS / name, config / "projects" / "project")


def batches(provider, cursor=None):
    return [batch for each in provider.transcripts() for batch in provider.events(each, cursor)]


def events(provider, kind, cursor=None):
    return [e for batch in batches(provider, cursor) for e in batch.events if isinstance(e, kind)]


def failure_line(text):
    block = {"type": "tool_result", "tool_use_id": "c1", "content": text, "is_error": True}
    return line(type="user", message={"content": [block]}, timestamp=iso(), toolUseResult=text)


def notification(shell, summary):
    text = f"<task-id>{shell}</task-id><status>failed</status><summary>{summary}</summary>"
    return f"<task-notification>{text}"


@pytest.mark.parametrize("version", ["2.1.358", "2.1.87"])
def test_a_command_has_an_exit_code_only_where_that_is_proven(provider, recorded, version):
    recorded(f"{version}/commands")
    codes = {}
    for each in events(provider, ev.CommandRan):
        codes.setdefault(each.command, []).append(each.exit_code)
    assert codes["true"] == [0]
    assert codes["seq 1 30000; exit 1"] == [1]
    assert codes["grep nothing /dev/null"] == [None]
    assert codes["echo bgout; sleep 1; exit 2"] == [None, 2]
    assert codes["echo bgok; sleep 1"] == [None, 0]
    assert codes["sleep 6; echo late; exit 1"] == [None, 1]
    assert set(codes["echo a; tail -f /dev/null"]) == {None}


def test_a_commands_output_is_its_own_and_says_if_it_was_cut(provider, recorded):
    recorded("2.1.358/commands")
    ran = {each.command: each for each in events(provider, ev.CommandRan)}
    assert ran["echo out; echo err >&2"].output == "out\nerr"
    assert ran["cd /usr; echo x"].output == "x"
    assert ran["seq 1 30000; exit 1"].output.startswith("1\n2\n")
    names = ("true", "seq 1 30000", "seq 1 30000; exit 1", "echo bgok; sleep 1")
    assert [ran[name].is_output_cut for name in names] == [False, True, True, True]


@pytest.mark.parametrize("tool", ["Bash", "PowerShell"])
@pytest.mark.parametrize(
    ("command", "result", "codes"),
    [
        ("pytest", failure_line("Exit code 1\r\n1 failed"), [1]),
        ("pytest", failure_line("Exit code 137\n[Request interrupted by user]"), [None]),
        ("pytest", failure_line("The user refused"), []),
        ("pytest", result_line(result={"stdout": "", "interrupted": True}), [None]),
        # A subagent of 2.1.87, or of `claude -p`, records only the text.
        ("npm test", result_line(text="1 passed"), [0]),
        ("npm test && grep ok log", result_line(text="1 failed"), [None]),
        ("pytest", result_line(text="Command running in background with ID: b1. Wait."), [None]),
        ("pytest", result_line(text=TIMED_OUT), [None]),
        ("pytest && git -C api diff", result_line(), [None]),
        ("pytest && egrep x log 2>&1;", result_line(), [None]),
        ("set -o pipefail; pytest | grep -E 'passed|failed'", result_line(), [None]),
        ('pytest && grep "a;b" \\\n  log', result_line(), [None]),
        ("grep x log; pytest -k 'a | grep b'", result_line(), [0]),
        ("pytest && git status", result_line(), [0]),
    ],
)
def test_how_a_command_ended(provider, path, tool, command, result, codes):
    append(path, reply_line(("c1", tool, {"command": command})) + result)
    assert [each.exit_code for each in events(provider, ev.CommandRan)] == codes


@pytest.mark.parametrize(
    "end",
    [
        line(type="queue-operation", content=notification("b1", '"exit code 0" has exit code 2')),
        line(type="attachment", attachment={"prompt": notification("b1", "It has exit code 2")}),
        reply_line(("c2", "TaskOutput", {}), reply="m2")
        + result_line("c2", {"task": {"task_id": "b1", "status": "failed", "exitCode": 2}}),
    ],
)
def test_a_background_command_ends_in_a_later_reading_though_no_cursor_holds_it(
    provider, path, end
):
    append(path, reply_line(("c1", "Bash", {"command": "make secret"})))
    append(path, result_line(result={"stdout": "", "backgroundTaskId": "b1"}))
    cursor = json.dumps(batches(provider)[-1].cursor)
    assert "secret" not in cursor
    append(path, end + end)
    ran = events(provider, ev.CommandRan, json.loads(cursor))
    assert [(each.command, each.exit_code) for each in ran[1:]] == [("make secret", 2)]
    assert ran[0].id != ran[1].id


@pytest.mark.parametrize("version", ["2.1.358", "2.1.87"])
def test_edits_have_their_diffs_and_a_failed_one_gives_none(provider, recorded, version):
    recorded(f"{version}/commands")
    edits = events(provider, ev.FileEdited)
    assert [(each.path, each.change) for each in edits] == [
        (native("/project/a.txt"), "created"),
        (native("/project/a.txt"), "updated"),
        (native("/project/n.txt"), "created"),
        (native("/project/rel.txt"), "created"),
    ]
    assert edits[0].diff == "@@ -0,0 +1,3 @@\n+a\n+\tb\n+c\n\\ No newline at end of file\n"
    assert edits[1].diff.startswith("@@ -1,3 +1,3 @@\n a\n-  b\n+  B\n c\n")
    assert edits[2].diff == "@@ -0,0 +1,1 @@\n+new\n"


def test_an_edit_keeps_the_tabs_of_its_file(provider, path):
    hunk = {"oldStart": 2, "oldLines": 2, "newStart": 2, "newLines": 2}
    result = {
        "filePath": "/a.go",
        "originalFile": "{\n\tx = 1\n\t\ty\n",
        "oldString": "1",
        "newString": "2",
        "structuredPatch": [hunk | {"lines": ["-  x = 1", "+  x = 2", "     y"]}],
    }
    append(path, reply_line(("c1", "Edit", {"file_path": "/a.go"})))
    append(path, result_line(result=result))
    [batch] = provider.vendor.reader(provider.transcripts()[0], Span()).read()
    edit = batch.events[-1]
    assert edit.diff == "@@ -2,2 +2,2 @@\n-\tx = 1\n+\tx = 2\n \t\ty\n"


def test_an_edit_with_no_details_has_the_diff_of_its_input(provider, path):
    edit = {"file_path": "/a.py", "old_string": "a\nb = 1", "new_string": "a\nb = 2\nc"}
    write = {"file_path": "/b.py", "content": "x\n"}
    append(path, reply_line(("c1", "Edit", edit), ("c2", "Write", write), ("c3", "Write", write)))
    append(path, result_line("c1") + result_line("c2", text="File created successfully at: /b.py"))
    append(path, result_line("c3", text="The file /b.py has been updated successfully."))
    assert [(each.change, each.diff) for each in events(provider, ev.FileEdited)] == [
        ("updated", "@@\n a\n-b = 1\n+b = 2\n+c\n"),
        ("created", "@@ -0,0 +1,1 @@\n+x\n"),
        ("written", "@@\n+x\n"),
    ]


def test_a_result_that_is_too_long_to_read_proves_nothing(provider, path):
    append(path, reply_line(("c1", "Bash", {"command": "pytest"})))
    append(path, result_line(result={"stdout": "x" * MAX_LINE_BYTES, "interrupted": True}))
    [ran] = events(provider, ev.CommandRan)
    assert (ran.exit_code, ran.is_output_cut) == (None, True)


@pytest.mark.parametrize(
    ("content", "prompts"),
    [
        ("Half an emoji \ud83d", ["Half an emoji \ud83d"]),
        ([{"type": "text", "text": t} for t in ("<ide_opened_file>a", "Fix it")], ["Fix it"]),
        ([{"type": "image"}, {"type": "text", "text": "Like this"}], ["Like this"]),
        ("<command-name>/model</command-name><command-message>model</command-message>", []),
        ("<bash-input>ls</bash-input>", []),
        ("<command-name>/plan</command-name><command-args>Add it</command-args>", ["/plan Add it"]),
        ("<command-name>/plan</command-name><command-args></command-args>", []),
        (
            "<command-message>review</command-message>\n<command-name>/review</command-name>\n"
            "<command-args>12</command-args>",
            ["/review 12"],
        ),
        ("<task-notification>\n<task-id>b1</task-id>", [""]),
        ("[Request interrupted by user]", []),
    ],
)
def test_what_counts_as_a_prompt(provider, path, content, prompts):
    append(path, prompt_line(content) + prompt_line("Added by the agent", isMeta=True))
    assert [each.text for each in events(provider, ev.Prompted)][1:] == prompts


def test_a_reply_counts_its_greatest_output_and_its_advisors_tokens(provider, path):
    advice = {"type": "advisor_message", "input_tokens": 3000, "output_tokens": 1000}
    steps = [{"type": "message", "output_tokens": 159}, advice]
    for usage in ({"output_tokens": 9}, {"output_tokens": 159, "iterations": steps}):
        message = {"id": "m1", "content": [], "usage": usage}
        append(path, line(type="assistant", message=message, timestamp=iso()) * 2)
    counted = {each.id: each.tokens for each in events(provider, ev.TokensUsed)}
    assert list(counted.values()) == [ev.Tokens(0, 159), ev.Tokens(3000, 1000)]


def test_titles_and_a_pull_request(provider, path):
    append(path, line(type="ai-title", aiTitle="First") + line(type="ai-title", aiTitle="Limits"))
    append(path, line(type="custom-title", customTitle="mine"))
    cursor = batches(provider)[-1].cursor
    append(path, line(type="pr-link", prUrl="https://example.com/pull/7", timestamp=iso()))
    [batch] = batches(provider, cursor)
    [transcript] = provider.transcripts()
    for info in (batch.info, provider.vendor.info(transcript)):
        assert (info.name, info.title) == ("mine", "Limits")
    assert [each.url for each in batch.events] == ["https://example.com/pull/7"]


def test_the_agent_of_a_workflow_is_a_subagent_of_its_lead(provider, recorded):
    recorded("2.1.358/workflow")
    lead, agent = provider.transcripts()
    assert list(provider.vendor.subagents(lead)) == [agent]
    info = provider.vendor.info(agent)
    assert (info.session, info.is_subagent, info.job) == (lead.session, True, "Write the notes")
    assert len(events(provider, ev.FileEdited)) == 1


def test_an_old_versions_subagent_stands_beside_its_lead(provider, config, project):
    fields = {"cwd": str(project), "version": "2.0.77"}
    lead = append(transcript_path(config, project, A), prompt_line(sessionId=A, **fields))
    own = append(lead.with_stem("agent-1"), prompt_line(sessionId=A, isSidechain=True, **fields))
    append(lead.with_stem("agent-2"), prompt_line(sessionId="other", isSidechain=True, **fields))
    [found] = provider.vendor.subagents(provider.vendor.transcript_at(lead))
    [batch] = provider.events(found, None)
    assert (found.path, batch.info.session, batch.info.is_subagent) == (own, A, True)


def test_a_moved_conversation_says_where_its_list_went_and_repeats_its_old_events(
    provider, recorded
):
    recorded("2.1.358/moved")
    found = batches(provider)
    [(old, new)] = [
        (batch.info.list, event.to)
        for batch in found
        for event in batch.events
        if isinstance(event, ev.ListMoved)
    ]
    assert (old.name[:8], new.name[:8], new.path.parent) == (
        "51bb585b",
        "615e6adb",
        old.path.parent,
    )
    copied = [e.id for b in found if b.info.is_repeat for e in b.events]
    originals = [e.id for b in found if b.info.session == old.name for e in b.events]
    assert copied[: len(originals) - 1] == originals[:-1]


def test_the_first_new_prompt_after_a_copy_is_no_repeat(provider, config, project):
    fields = {"cwd": str(project), "sessionId": A, "promptId": "p2"}
    lines = prompt_line("Old", turnPromptId="p1", **fields) + reply_line(session_id="b", **fields)
    append(
        transcript_path(config, project, A), lines + prompt_line("New", turnPromptId="p2", **fields)
    )
    prompts = [
        (event.text, batch.info.is_repeat)
        for batch in batches(provider)
        for event in batch.events
        if isinstance(event, ev.Prompted)
    ]
    assert prompts == [("Old", True), ("New", False)]


def test_a_branch_repeats_only_the_messages_that_it_copied(provider, config, project):
    fields = {"cwd": str(project), "sessionId": A, "session_id": "first"}
    copy = fields | {"forkedFrom": {"sessionId": "first"}}
    path = append(transcript_path(config, project, A), prompt_line("Old", **copy))
    append(path, reply_line(("c1", "Bash", {}), **copy) + result_line(**copy))
    old = batches(provider)
    append(path, prompt_line("New", **fields) + reply_line(("c2", "Bash", {}), **fields))
    new = batches(provider, old[-1].cursor)
    assert {each.info.is_repeat for each in old} == {True}
    assert [(each.info.is_repeat, len(each.events)) for each in new] == [(False, 2)]


@pytest.mark.parametrize(("session", "is_repeat"), [(A, False), ("first", True)])
def test_a_subagent_that_a_branch_copied_is_a_repeat(provider, path, project, session, is_repeat):
    agent = path.with_suffix("") / "subagents" / "agent-1.jsonl"
    append(agent, prompt_line(cwd=str(project), sessionId=session))
    [batch] = provider.events(provider.vendor.transcript_at(agent), None)
    assert (batch.info.session, batch.info.is_repeat) == (A, is_repeat)


@pytest.mark.parametrize("name", ["my secret prompt (Branch)", "my secret prompt (Branch 2)"])
def test_the_prompt_after_which_a_branch_is_named_is_no_name(provider, config, path, name):
    append(path, line(type="custom-title", customTitle=name))
    put_session(config, A, path.parent, name=name, nameSource="user")
    [batch], [transcript] = batches(provider), provider.transcripts()
    [agent] = provider.scan().agents
    assert [batch.info.name, provider.vendor.info(transcript).name, agent.name] == [None] * 3
    assert "secret" not in json.dumps(batch.cursor)


ALLOWED = {"permissionDecision": {"decision": "accept", "source": "user_temporary"}}
BY_RULE = {"permissionDecision": {"decision": "accept", "source": "config"}}


@pytest.mark.parametrize(
    ("tool", "began", "answer", "waited"),
    [
        ("Bash", "c2", ALLOWED, 30),
        ("Bash", "c2", BY_RULE, 0),
        ("Bash", "c2", {}, 0),
        ("Bash", "c1", {"toolDenialByPerson": True, "toolDenialBeforeRun": True}, 70),
        ("Read", "c1", ALLOWED, 70),
        # Nothing says when the wait ended and the command began.
        ("Bash", "c1", ALLOWED, 0),
    ],
)
def test_the_time_at_a_permission_prompt_is_a_wait(provider, path, tool, began, answer, waited):
    append(path, prompt_line(ago=100) + reply_line(("c1", "Bash", {}), ("c2", tool, {}), ago=90))
    append(path, result_line("c1", ago=80))
    append(path, line(type="call-started", toolUseId=began, timestamp=iso(50)))
    append(path, result_line("c2", ago=10, **answer))
    waits = events(provider, ev.PermissionAsked | ev.PermissionAnswered)
    assert (round(waits[1].at - waits[0].at) if waits else 0) == waited
    if tool == "Bash":
        ran = events(provider, ev.CommandRan)[-1]
        assert round(ran.at - ran.started) == (70 - waited if waited else 80)
