import pytest

from taskpanel.agents.lists.summaries import Summaries
from taskpanel.agents.transcripts.reading import GLANCE_BYTES
from taskpanel.settings.model import Settings
from tests.support.agent_files import (
    age,
    append,
    line,
    pad,
    put_session,
    put_team,
    session_id,
    todo,
    todo_line,
    transcript_path,
)
from tests.support.ledgers import put

A, B = map(session_id, "ab")


def test_live_lists_come_first_then_the_most_recent(config, project):
    put_session(config, A, project)
    for name, seconds in ((A, 300), ("older", 200), ("newer", 100)):
        age(seconds, put(config / "tasks" / name, 1))
    rows = [
        (each.list.ref.name, each.live, each.list.project)
        for each in Summaries(Settings(str(config))).read()
    ]
    assert rows == [(A, True, project), ("newer", False, None), ("older", False, None)]


def test_progress_leaves_out_placeholders_and_bad_files(config, folder):
    put(folder, 1, "completed")
    put(folder, 2)
    put(folder, 3, metadata={"_internal": True})
    put(folder, 4).write_text("null")
    assert [(each.done, each.total) for each in Summaries(Settings(str(config))).read()] == [(1, 2)]


def test_empty_lists_and_stray_files_are_hidden(config, folder):
    append(folder / ".highwatermark", b"5")
    append(config / "tasks" / "notes.txt", b"")
    put(config / "tasks" / "placeholders", 1, metadata={"_internal": True})
    assert Summaries(Settings(str(config))).read() == []


@pytest.mark.parametrize("name", [A, "session-aaaaaaaa"])
def test_an_ended_sessions_project_comes_from_its_transcript(config, project, name):
    put(config / "tasks" / name, 1)
    append(transcript_path(config, project, A), line(type="summary") + line(cwd=str(project)))
    assert [each.list.project for each in Summaries(Settings(str(config))).read()] == [project]


def test_a_teams_project_is_its_leads(config, project):
    put(config / "tasks" / "auth", 1)
    put_team(config, "auth", A, [{"name": "lead", "cwd": str(project)}])
    assert [each.list.project for each in Summaries(Settings(str(config))).read()] == [project]


def test_a_live_agents_todos_are_listed_and_other_transcripts_are_not_read(
    config, project, bytes_read
):
    put_session(config, A, project)
    (config / "tasks" / A).mkdir(parents=True)
    path = append(transcript_path(config, project, A), todo_line(todo("Read")))
    append(transcript_path(config, project, B), todo_line(todo("Old")) * 1000)
    assert [
        (each.list.ref.path, each.live) for each in Summaries(Settings(str(config))).read()
    ] == [(path, True)]
    assert bytes_read() < 3000


def test_a_live_agents_huge_transcript_gets_only_a_glance(config, project, bytes_read):
    put_session(config, A, project)
    pad(append(transcript_path(config, project, A), line(cwd=str(project))), 200)
    assert Summaries(Settings(str(config))).read() == []
    assert bytes_read() < GLANCE_BYTES * 3
