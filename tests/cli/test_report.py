import time
from datetime import datetime

import pytest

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
  - tokens 39 in, 300 out, 6.0k cached (shared)
- [x] Two (1m)
  - tokens 13 in, 100 out, 2.0k cached (shared)

In all: 2 done, 1m in progress; tokens 39 in, 300 out, 6.0k cached.

## shop (main)

### Done

- [x] Log in (2m, alice)
  - `src/login.py`; tokens 26 in, 200 out, 4.0k cached

### Left

- [ ] Log out (in progress)

In all: 1 done, 1 left, 2m in progress, 1 file edited; tokens 26 in, 200 out, 4.0k cached.
""",
        "",
    )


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


def test_its_json_is_that_of_history(run, day, tmp_path):
    found = run("report", "--json").json
    assert found == run("history", "--since", "today", "--json").json
    api, shop = found["runs"]
    whose = [shop[key] for key in ("kind", "project", "projectPath", "branch")]
    assert whose == ["claude", "shop", str(tmp_path / "shop"), "main"]
    assert shop["tasks"][1]["files"] == [str(tmp_path / "shop/src/login.py")]
    assert api["tokens"] == {"input": 30, "output": 300, "cacheRead": 6000, "cacheWrite": 9}
    assert [task["shared"] for task in api["tasks"]] == [True, True]


def test_peoples_text_stays_text(run, start):
    talk = start(1, "a_b", 60).create(1, "fix [x](y) <b>\x1b[2J\n# no")
    talk.work(1, 1, "a`b*.py", "c*.py")
    lines = run("report").out.splitlines()
    assert lines[0] == r"## a\_b (main)"
    assert lines[4].startswith(r"- [x] fix \[x\](y) \<b\>\[2J \# no (")
    assert lines[5].startswith(r"  - a\`b\*.py, `c*.py`;")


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
