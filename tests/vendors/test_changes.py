"""What real agents recorded when they changed files by any means, moved, or were rewound."""

import json
import os
import re
from pathlib import Path

import pytest

from taskpanel.agents import events as ev
from taskpanel.agents.transcripts.reading import Span
from taskpanel.agents.transcripts.tools import ToolCall
from taskpanel.cli import main
from taskpanel.system.records import local_path
from tests.real_agents import recording
from tests.support.conversations import Conversation

RECORDINGS = Path(__file__).parents[1] / "fixtures" / "changes"


@pytest.fixture
def play(home):
    def play(name, change=str):
        text = change((RECORDINGS / f"{name}.json").read_text(encoding="utf-8"))
        recording.unpack(json.loads(text), home)
        return recording.provider_of(name.partition("-")[0])

    return play


@pytest.fixture
def output(capsys):
    def output(*arguments):
        assert not main(list(arguments))
        return capsys.readouterr().out

    return output


def batches(provider):
    return [batch for each in provider.transcripts() for batch in provider.events(each, None)]


def events(provider, kind):
    return [e for batch in batches(provider) for e in batch.events if isinstance(e, kind)]


def short(path):
    return Path(path).as_posix().removeprefix("/srv/")


def line_of(event):
    match event:
        case ev.CommandRan():
            marks = " (background)" * event.is_background
            return f"$ {event.command[:26]} -> {event.exit_code} {event.output[:8].strip()}{marks}"
        case ev.FileEdited():
            old = f"{short(event.moved_from)} to " if event.moved_from else ""
            counts = "+{} -{}".format(*(event.diff.count(f"\n{sign}") for sign in "+-"))
            by = " by the command" if event.command else ""
            return f"{event.change} {old}{short(event.path)} {counts}{by}"
        case ev.McpToolRan() | ev.Rewound():
            return type(event).__name__
    return None


def story(provider):
    """Each event that bears on files, under the folder of its time."""
    lines, folder, seen = [], None, set()
    for batch in batches(provider):
        for event in filter(line_of, batch.events):
            if batch.info.cwd != folder:
                lines.append(f"in {short(folder := batch.info.cwd)}")
            if (type(event), event.id) not in seen:
                lines.append(" ".join(line_of(event).split()))
            seen.add((type(event), event.id))
    return lines


STORIES = {
    "claude-changes": """
        in proj
        updated proj/n.ipynb +15 -2
        $ sed -i s/^3$/three/ a.py; -> 0
        updated proj/a.py +1 -1 by the command
        deleted proj/b.py +0 -30 by the command
        created proj/bin.dat +0 -0 by the command
        deleted proj/c.py +0 -30 by the command
        created proj/e.py +30 -0 by the command
        created proj/new.py +1 -0 by the command
        $ sed -i s/^4$/four/ a.py; e -> 1
        $ git checkout a.py -> 0 Updated
        McpToolRan
        updated proj/w.py +0 -0
        McpToolRan
    """,
    "claude-moves": """
        in proj/.claude/worktrees/wt
        $ pwd -> 0 /srv/pro
        in other
        $ pwd -> 0 /srv/oth
    """,
    "claude-rewind": """
        in proj
        created proj/n.py +1 -0
        created proj/m.py +1 -0
        $ echo 1 passed -> 0 1 passed
        Rewound
    """,
    "codex-0.144": """
        in proj
        McpToolRan
        updated proj/w.py +0 -0
        McpToolRan
        $ touch t1 sleep 1; touch t2 -> None {"conten
        $ sleep 2; echo late; exit 3 -> None (background)
        $ echo hi -> 0 hi
        $ sleep 1; echo late; exit 3 -> None (background)
        in other
        $ pwd -> 0 /srv/oth
    """,
    "codex-changes": """
        in proj
        $ touch t1 -> 0
        $ sleep 1; touch t2 -> 0
        McpToolRan
        updated proj/w.py +0 -0
        McpToolRan
        $ echo hi -> 0 hi
        $ sleep 2; echo late; exit 3 -> 3 late (background)
        $ sleep 1; echo late; exit 3 -> None (background)
        $ pwd -> 0 /srv/pro
    """,
    "copilot-changes": """
        in proj
        updated proj/a.py to proj/e.py +1 -1
        updated proj/b.py +1 -1
        deleted proj/c.py +0 -30
        created proj/n.py +1 -0
        updated proj/d.py to proj/sub/d.py +0 -0
        McpToolRan
        updated proj/w.py +0 -0
        $ cd sub; touch x -> 0
        $ pwd -> 0 /srv/pro
    """,
    "copilot-rewind": """
        in proj
        created proj/n.py +2 -0
        in other
        Rewound
    """,
    "gemini-changes": """
        in proj
        McpToolRan
        updated proj/w.py +0 -0
        McpToolRan
        $ sleep 3 -> None (background)
    """,
    "gemini-rewind": """
        in proj
        created proj/n.py +1 -0
        Rewound
        Rewound
    """,
    "opencode-2-moves": """
        in proj
        $ pwd -> 0 /srv/pro
        McpToolRan
        updated proj/w.py +0 -0
        in proj/sub
        $ pwd; echo 2 > s.py -> 0 /srv/pro
        updated proj/sub/s.py +0 -0 by the command
        updated proj/sub/s.py +1 -1
        in other
        written other/o.py +1 -0
    """,
    "opencode-2-undo": """
        in proj
        $ echo 5 > a.py -> 0
        updated proj/a.py +0 -0 by the command
        in proj/sub
        Rewound
    """,
    "opencode-changes": """
        in proj
        $ sed -i s/^3$/three/ a.py; -> 0
        updated proj/a.py +0 -0 by the command
        updated proj/e.py +0 -0 by the command
        written proj/c.py +1 -0
        McpToolRan
        updated proj/w.py +0 -0
        McpToolRan
    """,
    "opencode-undo": """
        in proj
        $ echo 5 > a.py -> 0
        updated proj/a.py +0 -0 by the command
        Rewound
    """,
    "pi-codemode": """
        in proj
        updated proj/a.py +1 -1
        written proj/n.py +1 -0
        $ echo 3 passed -> 0 3 passed
        $ echo 1 failed; exit 1 -> 1 1 failed
        McpToolRan
        updated proj/w.py +0 -0
        written proj/big.py +0 -0
        $ echo 3 passed -> 0 3 passed
        written proj/b.py +1 -0
    """,
}


@pytest.mark.parametrize("name", STORIES)
def test_what_a_real_agent_changed(play, name):
    assert story(play(name)) == [line.strip() for line in STORIES[name].strip().split("\n")]


@pytest.mark.parametrize("name", STORIES)
def test_a_commands_edits_follow_it_and_every_call_has_a_start(play, name):
    ran = set()
    for event in events(play(name), ev.CommandRan | ev.McpToolRan | ev.FileEdited):
        assert 0 < event.started <= event.at
        if isinstance(event, ev.CommandRan):
            ran.add(event.id)
        elif isinstance(event, ev.FileEdited):
            assert event.command in {"", *ran}


def on_windows(text):
    """Spells a recording's paths as on Windows. Only its folders have the drive as a capital."""
    text = text.replace("file:///srv", "file:///C:/srv")
    text = re.sub(r'"/srv/[\w./-]*', lambda found: '"c:' + found[0][1:].replace("/", r"\\"), text)
    return text.replace('"cwd":"c', '"cwd":"C')


@pytest.mark.parametrize("name", STORIES)
def test_windows_paths_tell_the_same_story(play, name):
    drive = Path(local_path("C:/srv")).as_posix()
    told = [line.replace(f"{drive}/", "") for line in story(play(name, on_windows))]
    wanted = [line.strip() for line in STORIES[name].strip().split("\n")]
    assert [each for each in told if each[0] != "$"] == [each for each in wanted if each[0] != "$"]


def test_a_windows_session_gets_its_verdict_and_its_projects_name(output, config):
    talk = Conversation(config, Path("shop"), 1_700_000_000)
    talk.create(1).update(1, "in_progress").edit("src/a.py")
    talk.runs("cd /c/Users/Ann/shop && pytest", "3 passed in 0.1s").update(1, "completed")
    edited = json.dumps(str(Path("shop/src/a.py")))
    text = talk.path.read_text().replace(edited, r'"c:\\users\\ann\\shop\\src\\a.py"')
    talk.path.write_text(text.replace('"shop"', r'"C:\\Users\\Ann\\shop"'))
    [session] = json.loads(output("report", "--since", "2023-01-01", "--json"))["sessions"]
    assert (session["project"], session["check"]) == ("shop", "passed")
    assert session["files"] == [local_path(r"C:\Users\Ann\shop\src\a.py")]


def test_a_teammates_message_is_no_prompt_of_the_users(play):
    prompts = [each.text for each in events(play("claude-moves"), ev.Prompted)]
    assert (prompts.count(""), list(filter(None, prompts))) == (2, ["go", "next"])


def test_a_patchs_prompt_names_its_files(play):
    first = events(play("copilot-changes"), ev.CallStarted)[0]
    assert (first.action, first.target.replace("\\", "/")) == (
        "edit",
        "e.py, b.py, c.py, n.py, sub/d.py",
    )


def test_sql_that_is_rolled_back_or_never_committed_changes_no_plan(play):
    [plan] = events(play("copilot-changes"), ev.PlanSet | ev.PlanUnreadable)
    assert [step.status for step in plan.steps] == ["pending"]


def test_a_codex_command_starts_before_its_write_and_after_the_one_before_it(play):
    first, second = events(play("codex-changes"), ev.CommandRan)[:2]
    # This is the time that `touch` gave the file. Codex noted the start 6 ms later.
    assert first.started < 1798740777.757 < first.at <= second.started


@pytest.mark.parametrize("name", ["codex-0.144", "copilot-rewind"])
def test_a_reading_that_begins_after_a_move_knows_the_folder(play, name):
    provider = play(name)
    [transcript] = provider.transcripts()
    cursor = batches(provider)[-1].cursor
    last = transcript.path.read_bytes().splitlines(keepends=True)[-1]
    transcript.path.write_bytes(transcript.path.read_bytes() + last)
    for span in Span(tail=len(last)), Span(cursor):
        folders = {batch.info.cwd for batch in provider.vendor.reader(transcript, span).read()}
        assert folders == {Path("/srv/other")}


@pytest.mark.parametrize(
    ("tool", "arguments", "wanted"),
    [
        ("fs__edit_file", {"path": "a"}, ["updated a +0 -0"]),
        ("fs__move_file", {"source": "a", "destination": "b"}, ["updated a to b +0 -0"]),
        ("fs__delete_file", {"path": "a"}, ["deleted a +0 -0"]),
        ("serena__replace_symbol_body", {"relative_path": "a"}, ["updated a +0 -0"]),
        ("ide__create_new_file", {"pathInProject": "a"}, ["updated a +0 -0"]),
        ("fs__edit_file", {"path": "a", "dryRun": True}, []),
        ("fs__read_file", {"path": "a"}, []),
        ("github__create_or_update_file", {"path": "a", "repo": "shop"}, []),
        ("database__insert_row", {"table": "a"}, []),
    ],
)
def test_an_mcp_tool_that_plainly_writes(tool, arguments, wanted):
    call = ToolCall({"mcp__*": ("mcp", "")}, "c", 1.0, f"mcp__{tool}", arguments, Path("/srv"))
    assert list(map(line_of, call.results(2.0, has_succeeded=True))) == ["McpToolRan", *wanted]


def test_a_file_that_pi_overwrites_is_not_new_and_counts_no_lines(play, output):
    play("pi-codemode")
    [session] = json.loads(output("report", "--since", "2023-01-01", "--json"))["sessions"]
    assert (len(session["files"]), session["added"], session["removed"]) == (5, 1, 1)
    diff = output("diff", "--session", session["id"])
    assert ("+thirty" in diff, "+one" in diff, "new file" in diff) == (True, False, False)


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps its own spelling")
@pytest.mark.parametrize(
    ("text", "cwd", "path"),
    [
        (r"C:\Users\Ann", None, "/mnt/c/Users/Ann"),
        (r"\\?\D:\a", "/home", "/mnt/d/a"),
        (r"src\..\a.py", "/mnt/c/Shop", "/mnt/c/Shop/a.py"),
        ("/c/shop/a.py", "/mnt/c/Shop", "/mnt/c/Shop/a.py"),
        (r"\\wsl.localhost\Ubuntu\home\a", None, "/home/a"),
        ("/c/a", "/home", "/c/a"),
        (r"a\b", "/home", r"/home/a\b"),
    ],
)
def test_a_path_is_spelt_as_on_this_system(text, cwd, path):
    assert local_path(text, cwd) == path


def test_a_long_failure_under_codemode_keeps_its_exit_code(play):
    """Pi keeps only the start of an error, so the code must come from what the script printed."""
    provider = play("pi-codemode", lambda text: text.replace("Command exited with code 1", "..."))
    assert [each.exit_code for each in events(provider, ev.CommandRan)] == [0, 1, 0]
