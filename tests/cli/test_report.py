import subprocess
import time
from datetime import datetime

import pytest
from markdown_it import MarkdownIt

from taskpanel.history.selection import moment_named
from tests.support.agent_files import session_id
from tests.support.conversations import Conversation

DAY = 86400


@pytest.fixture
def zone(monkeypatch):
    def zone(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield zone
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def start(config, tmp_path, zone):
    """Starts a conversation so many seconds ago, in a zone in which it is now about noon."""
    zone(f"LOCAL{time.gmtime().tm_hour - 12:+}")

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
### Done
- [x] One (1m)
- [x] Two (1m)

## shop (main)
### Done
- [x] Log in (2m, alice, not checked)
### Left
- [ ] Log out (in progress)
""",
        "",
    )


def test_files_and_tokens_are_for_a_verbose_report(run, day):
    lines = run("report", "--verbose", "--project", "shop").out.splitlines()
    assert lines[3] == "  - `src/login.py`; tokens 26 in, 200 out, 4.0k cached"
    assert lines[-1] == (
        "In all: 1 done, 1 left, 2m in progress, 1 file edited; tokens 65 in, 500 out, 10k cached."
    )


def test_a_morning_with_checks_commits_and_work_that_had_no_list(run, start, tmp_path):
    talk = start(1, "shop", 900)
    git = ["git", "-C", talk.cwd, "-c", "user.name=A", "-c", "user.email=a@example.com"]
    subprocess.run([*git, "init", "-qb", "main"], check=True)
    commit = [*git, "commit", "--allow-empty", "-m", "Add the login for @alice"]
    printed = subprocess.run(commit, check=True, capture_output=True, text=True).stdout
    for number, subject in enumerate(["Log in", "Fix the expiry", *"abcdefgh"], 1):
        talk.create(number, subject)
    talk.update(1, "in_progress").writes("login.py", "a\nb\n").runs("pytest", "2 passed in 0.1s")
    talk.runs("git commit -m x", printed).ends_turn().wait(600).prompts().wait(60)
    talk.update(1, "completed").update(2, "in_progress").writes("expiry.py", "a\n")
    talk.runs("pytest 2>&1 | tail -1", "1 failed, 1 passed in 0.1s").update(2, "completed")
    titled = start(2, "shop", 100).writes("limits.py", "a\n").ends_turn().prompts()
    titled.write({"type": "ai-title", "aiTitle": "Rate limits"})
    start(3, "shop", 90).writes("notes.md", "a\n")
    start(4, "shop", 80).reply()
    start(5, "shop", 70).runs("make test", "Exit code 2", has_failed=True)
    assert (
        run("report").out
        == f"""\
## shop (main)
### Done
- [x] Log in (1m, +2 −0, 2 tests pass)
### Failed its check
- [x] Fix the expiry (0s, +1 −0, pytest failed)
- A session (Claude Code, 1 turn, make test failed)
### Left
- [ ] a; b; c; d; e; f; and 2 more
### Without a list
- Rate limits (Claude Code, 2 turns, +1 −0, not checked)
- Edited notes.md (Claude Code, 1 turn, +1 −0)
- 1 session with no edit, check or commit
### Commits
- {printed.partition("]")[0][-7:]} Add the login for `@alice`
"""
    )


@pytest.fixture
def long_morning(start):
    shop = start(1, "shop", 900)
    shop.write({"type": "ai-title", "aiTitle": "@alice coupons"})
    for number in range(1, 51):
        shop.create(number)
    for number in range(1, 41):
        shop.update(number, "in_progress").writes(f"{number}.py", "a\n" * number)
        if number > 1:
            shop.runs(
                "pytest | tail -1", "1 failed in 0.1s" if number % 20 == 0 else "1 passed in 0.1s"
            )
        shop.update(number, "completed")
    shop.update(41, "in_progress").runs("git commit -m x", "[main cc76de3] x")
    start(2, "api", 300).create(1, "Page the orders").work(1, 5)
    start(3, "api", 200).runs("make test", "Exit code 2", has_failed=True)
    start(4, "api", 100).writes("notes.md", "a\n")


def test_a_long_report_sums_up_what_went_well_and_names_what_needs_attention(run, long_morning):
    assert run("report").out.splitlines() == [
        "## api (main)",
        "- Done: Page the orders (5s)",
        "- Failed its check: A session (Claude Code, 1 turn, make test failed)",
        "- Without a list: Edited notes.md (Claude Code, 1 turn, +1 −0)",
        "",
        "## shop (main)",
        "- Done: 38 tasks of `@alice` coupons, such as Task 39 and Task 38"
        " (37 passed, 1 not checked)",
        "- Done: Task 20 (0s, +20 −0, fixed later)",
        "- Failed its check: Task 40 (0s, +40 −0, pytest failed)",
        "- Left: Task 41 (in progress)",
        "- Left: " + "; ".join(f"Task {number}" for number in range(42, 48)) + "; and 3 more",
        "- Commits: cc76de3",
    ]


def test_a_verbose_report_and_that_of_one_run_are_never_shortened(run, long_morning):
    (shop,) = run("report", "--project", "shop", "--json").json["runs"]
    assert len(shop["tasks"]) == 50
    assert run("report", "--verbose").out.count("] Task ") == 50
    assert run("report", "--run", shop["id"]).out.count("[x] Task ") == 40


def test_a_failure_that_was_mended_later_is_not_reported_as_one(run, start):
    talk = start(1, "shop", 60).create(1, "Write a failing test").update(1, "in_progress")
    talk.writes("test_a.py", "a\n").runs("pytest", "1 failed in 0.1s", has_failed=True)
    talk.update(1, "completed").writes("a.py", "a\n").runs("pytest", "1 passed in 0.1s")
    assert run("report").out.splitlines()[1:] == [
        "### Done",
        "- [x] Write a failing test (0s, +1 −0, fixed later)",
        "### Without a list",
        "- Edited a.py (Claude Code, outside its tasks)",
    ]
    assert run("history", "--json").json["runs"][0]["tasks"][0]["check"] == "failed"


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
    assert [line[6:].partition(" (")[0] for line in lines if line.startswith("- [x]")] == done


def test_work_that_a_session_did_outside_its_tasks_is_reported(run, start):
    talk = start(1, "shop", 600).create(1, "Log in").work(1, 60.5, "login.py").ends_turn()
    talk.wait(60).prompts().edit("login.py").edit("limits.py")
    assert run("report").out.splitlines()[2:] == [
        "- [x] Log in (1m, not checked)",
        "### Without a list",
        "- Edited limits.py (Claude Code, outside its tasks)",
    ]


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
    line = run("report").out.splitlines()[2].removeprefix("- [ ] ")
    parts = MarkdownIt().enable("strikethrough").parseInline(line)[0].children
    assert {each.type for each in parts} <= {"text", "code_inline"}
    assert "".join(each.content for each in parts) == f"{subject}[2J # no"
    assert not any("@" in each.content for each in parts if each.type == "text")


def test_ordinary_text_is_printed_to_the_letter(run, start):
    subject = "Fix list[str] in snake_case.py & `a_b`, see #12 - 100% done!"
    start(1, "a_b", 60).create(1, subject)
    assert run("report").out.splitlines()[::2] == ["## a_b (main)", f"- [ ] {subject}"]


def test_with_nothing_to_report_stdout_is_empty(run):
    status, out, err = run("report", "--project", "shop")
    assert (status, out, err.startswith("Nothing to report for shop since ")) == (0, "", True)
    assert run("report", "--run", 7).status == 1


@pytest.mark.parametrize("when", ["", "soon", "8", "-3d", "2026-13-01", "9" * 5000 + "d"])
def test_a_time_that_is_none_is_refused_with_examples(run, when):
    status, _, err = run("report", f"--since={when}")
    assert (status, "is not like yesterday, 8h, 3d" in err) == (2, True)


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
