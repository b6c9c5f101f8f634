import time
from datetime import datetime

import pytest
from markdown_it import MarkdownIt

from taskpanel.history.selection import moment_named
from tests.support.agent_files import session_id
from tests.support.conversations import Conversation
from tests.support.platforms import apply_time_zone, not_on_windows
from tests.support.repositories import Repository

DAY = 86400


@pytest.fixture
def zone(monkeypatch):
    def zone(name):
        monkeypatch.setenv("TZ", name)
        apply_time_zone()

    yield zone
    monkeypatch.undo()
    apply_time_zone()


@pytest.fixture
def start(config, tmp_path, zone):
    """Starts a conversation so many seconds ago, in a zone in which it is now about noon."""
    zone(f"LOC{time.gmtime().tm_hour - 12:+}")

    def start(digit, project, ago):
        (tmp_path / project / ".git").mkdir(parents=True, exist_ok=True)
        return Conversation(config, tmp_path / project, int(time.time()) - ago, session_id(digit))

    return start


@pytest.fixture
def day(start):
    shop = start(1, "shop", DAY).create(1, "Yesterday's").create(2, "Log in").create(3, "Log out")
    shop.create(4, "Dropped").update(4, "deleted").work(1, 5).wait(DAY - 3600)
    shop.update(2, owner="alice").work(2, 150, "src/login.py").update(3, "in_progress")
    api = start(2, "api", 600).create(1, "One").create(2, "Two")
    api.branch = "fix"
    api.update(1, "in_progress").work(2, 60.5).update(1, "completed")
    start(3, "old", 9 * DAY).create(1, "Last week's").work(1, 5)


def test_today_by_project_and_branch(run, day):
    assert run("report") == (
        0,
        """\
## api (fix)
- [x] One
- [x] Two

## shop (main)
- [x] Log in
- [ ] Log out (in progress)
- The last change is untested.
""",
        "",
    )


def test_a_verbose_report_keeps_the_rest(run, day):
    assert run("report", "--verbose", "--project", "shop").out.splitlines()[1:] == [
        "- [x] Log in (2m, alice, not checked)",
        "  - `src/login.py`; tokens 26 in, 200 out, 4.0k cached",
        "- A session (Claude Code, not checked)",
        "  - `src/login.py`; tokens 65 in, 500 out, 10k cached",
        "- [ ] Log out (in progress)",
        "- The last change is untested.",
        "",
        "In all: 1 done, 1 left, 2m in progress, 1 file edited; tokens 65 in, 500 out, 10k cached.",
    ]


def red(talk, command="pytest"):
    return talk.runs(command, "1 failed, 8 passed in 0.1s", has_failed=True)


def green(talk):
    return talk.runs("pytest", "9 passed in 0.1s")


def commits(talk, subject, *names):
    made = Repository(talk.cwd).commit(subject, dict.fromkeys(names, subject))[:7]
    talk.runs("git commit -m x", f"[main {made}] {subject}")
    return made


def items(run, *arguments):
    return [line[2:] for line in run("report", *arguments).out.splitlines()[1:]]


def test_work_with_no_list_is_told_by_commits_or_a_title_or_files(run, start, tmp_path):
    shop = Repository.create(tmp_path / "shop", {"a.py": ""})
    first = start(1, "shop", 900).writes("limits.py", "a\n")
    first.write({"type": "ai-title", "aiTitle": "Not needed"})
    made = [commits(first, subject, "limits.py") for subject in ("Add a limit", "Tell @alice")]
    first.runs("gh pr create", "https://github.com/a/shop/pull/7")
    titled = start(2, "shop", 800).writes("a.py", "a\n")
    titled.write({"type": "ai-title", "aiTitle": "# Rate limits"})
    start(3, "shop", 700).writes("notes.md", "a\n").writes("b.py", "a\n").writes("c.py", "a\n")
    green(start(4, "shop", 600).writes("d.py", "a\n").writes("e.py", "a\n"))
    shop.write({"a.py": "a\n", "b.py": "a\n", "the user's own.py": "a\n"})
    assert items(run) == [
        f"Add a limit ({made[0]})",
        f"Tell `@alice` ({made[1]})",
        "`#` Rate limits",
        "Changes to `b.py`, `c.py`, `d.py` and 2 more files",
        "Pull request: https://github.com/a/shop/pull/7",
        "9 tests pass. 2 files are not committed.",
    ]
    assert "2 files are not committed: `a.py`, `b.py`." in run("report", "--verbose").out
    shop.git("checkout", "-qb", "next")
    assert items(run)[-1] == "9 tests pass."


@pytest.mark.parametrize(("title", "told"), [("Limits", "Limits ({})"), ("", "Committed as {}")])
def test_a_commit_that_git_no_longer_has_is_told_by_its_hash(run, start, title, told):
    talk = start(1, "shop", 60).runs("git commit -m x", "[main cc76de3] x")
    talk.write({"type": "ai-title", "aiTitle": title})
    assert items(run) == [told.format("cc76de3")]


def test_the_commit_of_a_lists_tasks_does_not_repeat_them(run, start, tmp_path):
    Repository.create(tmp_path / "shop")
    talk = green(start(1, "shop", 600).create(1, "Log in").work(1, 5, "login.py"))
    commits(talk, "Add the login", "login.py")
    assert items(run) == ["[x] Log in", "9 tests pass."]
    assert "- Add the login (" in run("report", "--verbose").out
    made = commits(green(talk.prompts().edit("login.py")), "Fix a typo", "login.py")
    assert items(run) == ["[x] Log in", f"Fix a typo ({made})", "9 tests pass."]


def test_other_work_on_a_tasks_file_is_still_told(run, start):
    talk = start(1, "shop", DAY).create(1).create(2, "Left").work(1, 5, "a.py").wait(DAY - 600)
    talk.edit("a.py").update(2, "in_progress").edit("b.py")
    start(2, "shop", 60).edit("b.py").write({"type": "ai-title", "aiTitle": "Tidy up"})
    assert items(run)[:3] == ["Tidy up", "Other changes to `a.py`", "[ ] Left (in progress)"]


def test_sessions_with_nothing_to_tell_are_left_out(run, start, home):
    start(1, "shop", 90).reply()
    green(start(2, "shop", 80)).write({"type": "ai-title", "aiTitle": "Run the tests"})
    own = start(3, "shop", 70).writes(".claude/plans/a.md", "a\n").writes("/tmp/try.py", "a\n")
    own.writes(home / ".claude/projects/shop/memory/MEMORY.md", "a\n")
    assert run("report").out == ""
    assert run("report", "--verbose").out.count("(Claude Code") == 3


@pytest.mark.parametrize("is_removed", [False, True])
def test_paths_are_relative_to_their_worktree(run, start, config, tmp_path, is_removed):
    tree = tmp_path / "shop" / ".claude" / "worktrees" / "limits"
    shop = Repository.create(tmp_path / "shop", {"a.py": ""})
    if not is_removed:
        shop.git("worktree", "add", "-qb", "limits", tree)
        Repository(tree).write({"src/a.py": "a\n"})
    talk = Conversation(config, tree, time.time() - 60)
    talk.branch = "limits"
    green(talk.writes("src/a.py", "a\n"))
    assert run("report", "--since", "1h").out.splitlines() == [
        "## shop (limits)",
        "- Changes to `src/a.py`",
        "- 9 tests pass." + ("" if is_removed else " 1 file is not committed."),
    ]


def test_two_clones_on_one_branch_share_a_section(run, start):
    start(1, "here/shop", 90).edit("a.py")
    start(2, "there/shop", 60).edit("a.py").edit("b.py")
    assert items(run) == ["Changes to `a.py`, `b.py`", "The last change is untested."]


def test_a_task_whose_check_fails_is_left_until_any_session_fixes_it(run, start):
    talk = start(1, "shop", 600).create(1, "Fix the expiry").update(1, "in_progress")
    red(talk.writes("a.py", "a\n")).update(1, "completed")
    assert items(run) == ["[ ] Fix the expiry: pytest fails"]
    other = start(2, "shop", 300).writes("a.py", "b\n")
    assert items(run)[1:] == ["[ ] Fix the expiry: pytest failed and has not passed since"]
    green(other)
    assert items(run) == ["[x] Fix the expiry", "Other changes to `a.py`", "9 tests pass."]


@pytest.mark.parametrize(
    ("edits", "told"), [(False, "pytest fails."), (True, "pytest failed and has not passed since.")]
)
def test_a_failure_from_before_the_window_stands(run, start, edits, told):
    talk = red(start(1, "shop", 7200).writes("old.py", "a\n")).wait(7000)
    if edits:
        talk.writes("new.py", "a\n")
    talk.runs("ruff check .", "All checks passed!")
    assert items(run, "--since", "1h") == [*["Changes to `new.py`"] * edits, told]
    [session] = run("report", "--since", "1h", "--json").json["sessions"]
    assert session["check"] == ("unclear" if edits else "failed")


def test_a_failure_that_was_fixed_later_is_not_reported_as_one(run, start):
    talk = start(1, "shop", 60).create(1, "Write a failing test").update(1, "in_progress")
    red(talk.writes("test_a.py", "a\n")).update(1, "completed")
    green(talk.writes("a.py", "a\n"))
    assert items(run) == ["[x] Write a failing test", "Other changes to `a.py`", "9 tests pass."]
    assert "(0s, +1 −0, fixed later)" in run("report", "--verbose").out
    found = run("report", "--json").json
    task, session = found["runs"][0]["tasks"][0], found["sessions"][0]
    assert [(each["check"], each["passedLater"], each["tests"]) for each in (task, session)] == [
        ("failed", True, {"passed": 8, "failed": 1, "skipped": 0}),
        ("passed", False, {"passed": 9, "failed": 0, "skipped": 0}),
    ]


@pytest.mark.parametrize("has_started", [False, True])
def test_two_agents_that_each_have_a_task_of_one_name_are_both_listed(run, start, has_started):
    first = start(1, "shop", 600).create(1, "Run the tests")
    if has_started:
        first.update(1, "in_progress")
    start(2, "shop", 300).create(1, "Run the tests").work(1, 5)
    assert items(run) == ["[x] Run the tests", "[ ] Run the tests" + " (in progress)" * has_started]


@pytest.fixture
def long_morning(start):
    shop = start(1, "shop", 900)
    for number in range(1, 51):
        shop.create(number)
    for number in range(1, 41):
        shop.update(number, "in_progress").writes(f"{number}.py", "a\n" * number)
        (red if number == 40 else green)(shop).update(number, "completed")
    shop.update(41, "in_progress")


def test_a_long_report_keeps_the_largest_work_and_all_that_needs_attention(run, long_morning):
    assert items(run) == [
        *(f"[x] Task {number}" for number in range(25, 40)),
        "24 smaller changes",
        "[ ] Task 40: pytest fails",
        "[ ] Task 41 (in progress)",
        *(f"[ ] Task {number}" for number in range(42, 47)),
        "[ ] 4 more tasks",
    ]


def test_a_verbose_report_and_that_of_one_run_are_never_shortened(run, long_morning):
    (shop,) = run("report", "--project", "shop", "--json").json["runs"]
    assert len(shop["tasks"]) == 50
    assert run("report", "--verbose").out.count("] Task ") == 50
    assert run("report", "--run", shop["id"]).out.count("] Task ") == 50


@pytest.mark.parametrize(
    ("arguments", "done"),
    [
        (["--since", "yesterday", "--project", "SHOP"], ["Yesterday's", "Log in"]),
        (["--since", "30m"], ["One", "Two"]),
        (["--since", "2001-01-01", "--project", "../old"], ["Last week's"]),
        (["--run", "1"], ["Last week's"]),
    ],
)
def test_filters(run, day, arguments, done):
    lines = run("report", *arguments).out.splitlines()
    assert [line[6:] for line in lines if line.startswith("- [x]")] == done


def test_work_that_a_session_did_outside_its_tasks_is_reported(run, start):
    talk = start(1, "shop", 600).create(1, "Log in").work(1, 60.5, "login.py").ends_turn()
    talk.wait(60).prompts().edit("login.py").edit("limits.py")
    assert items(run)[:2] == ["[x] Log in", "Other changes to `limits.py`"]


def test_its_json_is_that_of_history(run, day, tmp_path):
    found = run("report", "--json").json
    assert found == run("history", "--since", "today", "--json").json
    api, shop = found["runs"]
    whose = [shop[key] for key in ("kind", "project", "projectPath", "branch")]
    assert whose == ["claude", "shop", str(tmp_path / "shop"), "main"]
    assert shop["tasks"][1]["files"] == [str(tmp_path / "shop/src/login.py")]
    assert api["tokens"] == {"input": 30, "output": 300, "cacheRead": 6000, "cacheWrite": 9}
    assert [task["shared"] for task in api["tasks"]] == [True, True]


@pytest.mark.parametrize(
    "subject",
    [
        "fix [x](y) <b> &amp; ~~a~~ $1 $2",
        "a `b*.py and c*.py",
        "__init__.py, C:\\*.txt and \\",
        "ask @alice (or @org/team)",
        "``x` y",
        "请问@alice",
    ],
)
def test_peoples_text_stays_text(run, start, subject):
    start(1, "shop", 60).create(1, f"{subject}\x1b[2J\n# no")
    line = run("report").out.splitlines()[1].removeprefix("- [ ] ")
    parts = MarkdownIt().enable("strikethrough").parseInline(line)[0].children
    assert {each.type for each in parts} <= {"text", "code_inline"}
    assert "".join(each.content for each in parts) == f"{subject}[2J # no"
    assert not any("@" in each.content for each in parts if each.type == "text")


def test_ordinary_text_is_printed_to_the_letter(run, start):
    subject = "Fix list[str] in snake_case.py & `a_b`, see #12 - 100% done!"
    start(1, "a_b", 60).create(1, subject)
    assert run("report").out.splitlines() == ["## a_b (main)", f"- [ ] {subject}"]


def test_with_nothing_to_report_stdout_is_empty(run):
    status, out, err = run("report", "--project", "shop")
    assert (status, out, err.startswith("Nothing to report for shop since ")) == (0, "", True)
    assert run("report", "--run", 7).status == 1


@pytest.mark.parametrize("when", ["", "soon", "8", "-3d", "2026-13-01", "9" * 5000 + "d"])
def test_a_time_that_is_none_is_refused_with_examples(run, when):
    status, _, err = run("report", f"--since={when}")
    assert (status, "is not like yesterday, 8h, 3d" in err) == (2, True)


@not_on_windows("rules for summer time in TZ")
@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("today", "2026-03-30T00:00+02:00"),
        ("Yesterday", "2026-03-29T00:00+01:00"),
        ("8h", "2026-03-29T16:30+02:00"),
        ("3d", "2026-03-26T23:30+01:00"),
        ("2026-01-31", "2026-01-31T00:00+01:00"),
        ("2026-01-31 09:30", "2026-01-31T09:30+01:00"),
    ],
)
def test_times_are_local_even_across_a_change_to_summer_time(zone, when, expected):
    zone("CET-1CEST,M3.5.0,M10.5.0/3")
    now = datetime.fromisoformat("2026-03-30T00:30+02:00").timestamp()
    assert moment_named(when, now) == datetime.fromisoformat(expected).timestamp()
