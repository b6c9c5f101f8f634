import io
import json

import pytest

from tests.support.agent_files import (
    append,
    processes,
    prompt_line,
    put_session,
    put_team,
    reply_line,
    session_id,
    transcript_path,
)
from tests.support.ledgers import put
from tests.support.terminal import Terminal

TMUX_RECIPE = "#(cd #{q:pane_current_path} && taskpanel status --tmux)"
AWKWARD = "# ## ### #[fg=red] ##[x] #{pane_id} ##{a} #(echo x) #S #, #} %H %% 100% $a \\ end#"


@pytest.mark.parametrize(
    ("statuses", "line"),
    [
        ([], "no tasks"),
        (["completed", "pending"], "1/2"),
        (["completed", "in_progress"], "1/2 Doing 2"),
        (["in_progress"] * 3, "0/3 Doing 1 (+2)"),
        (["completed"] * 2, "2/2 done"),
    ],
)
def test_one_line(run, folder, statuses, line):
    for number, status in enumerate(statuses, 1):
        put(folder, number, status, activeForm=f"Doing {number}")
    assert run("status", "work") == (0, f"{line}\n", "")


def test_a_list_with_a_bad_file_is_not_called_done(run, folder):
    put(folder, 1, "completed")
    (folder / "2.json").write_text("[]")
    assert run("status", "work").out == "1/1 (1 unreadable)\n"


def test_a_list_that_was_merely_written_last_is_marked(run, folder):
    put(folder, 1, "in_progress", subject="two\nlines")
    assert run("status").out == "0/1 two lines (not live)\n"


@pytest.fixture
def status_line(run, monkeypatch):
    def status_line(given):
        monkeypatch.setattr("sys.stdin", io.StringIO(json.dumps(given)))
        return run("status", "--status-line")

    return status_line


def test_a_status_line_shows_its_own_session_among_several(status_line, config, project):
    for digit in (1, 2):
        put(config / "tasks" / session_id(digit), 1, "in_progress", subject=f"Of {digit}")
    put_session(config, session_id(2), project)
    assert status_line({"session_id": session_id(1)}).out == "0/1 Of 1\n"
    assert status_line({"session_id": session_id(3)}).out == "no tasks\n"


def test_a_status_line_shows_its_sessions_team(status_line, config, folder, project):
    put(folder, 1)
    put_team(config, "work", session_id(1))
    put_session(config, session_id(1), project)
    assert status_line({"session_id": session_id(1)}).out == "0/1\n"


def test_a_status_line_prefers_the_list_that_the_agent_was_given(status_line, folder, monkeypatch):
    put(folder, 1)
    monkeypatch.setenv("CLAUDE_CODE_TASK_LIST_ID", "work")
    assert status_line({"session_id": session_id(1)}).out == "0/1\n"


@pytest.mark.parametrize("given", [{}, [], None])
def test_a_status_line_needs_a_session(status_line, given):
    status, out, err = status_line(given)
    assert (status, out) == (1, "")
    assert "session_id" in err


@pytest.fixture
def other_has_stopped(config, home, project):
    """The agent here is idle, and one in another folder has stopped on an error."""
    failure = reply_line(isApiErrorMessage=True, error="rate_limit")
    with processes() as spawn:
        for digit, cwd, reply in ((1, project, reply_line()), (2, home / "other", failure)):
            put(config / "tasks" / session_id(digit), 1)
            put_session(config, session_id(digit), cwd, spawn().pid)
            append(transcript_path(config, cwd, session_id(digit)), prompt_line() + reply)
        yield


def test_an_agent_elsewhere_shows_only_in_the_count_of_all(run, other_has_stopped):
    assert run("status", "--all").out == "1 stopped · 1 idle\n"
    assert run("status").out == "0/1\n"


def test_it_tells_the_state_of_an_agent_elsewhere_that_shares_the_list(
    run, other_has_stopped, config, folder
):
    put(folder, 1)
    (config / "settings.json").write_text('{"env": {"CLAUDE_CODE_TASK_LIST_ID": "work"}}')
    assert run("status").out == "stopped · 0/1\n"


def test_tmux_shows_any_subject_to_the_letter(tmux, home, config, project):
    folder = project / "it's #1; $x"
    folder.mkdir()
    put(config / "tasks" / session_id(1), 1, "in_progress", subject=AWKWARD)
    put_session(config, session_id(1), folder)
    (home / ".tmux.conf").write_text(
        f"set -g status-right '{TMUX_RECIPE}'\nset -g status-right-length 120\n"
    )
    with Terminal(["tmux", "new-session", "cat"], size=(160, 5), cwd=folder) as terminal:
        terminal.shows("end#")
        assert terminal.text.endswith(f" 0/1 {AWKWARD}")


def test_a_status_line_of_endless_brackets_is_refused(run, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("[" * 100_000))
    assert run("status", "--status-line").status == 1
