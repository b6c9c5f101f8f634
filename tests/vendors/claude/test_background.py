"""`←` and `claude agents`, with the files as 2.1.358 writes them."""

import json
import shutil

import pytest

from taskpanel.operations.pane.panes import why_no_pane
from tests.support.agent_files import (
    age,
    append,
    created_line,
    iso,
    line,
    processes,
    prompt_line,
    put_session,
    reply_line,
    session_id,
    transcript_path,
)
from tests.support.finder import Finder, live_agents
from tests.support.ledgers import put

OLD, NEW, SPARE = map(session_id, "abc")
JOB = NEW[:8]


class Terminal:
    """An agent with one task in progress, whose steps to the background are taken one by one."""

    def __init__(self, config, project, spawn):
        self.config, self.project = config, project
        self.process, self.job, self.spare = spawn(), spawn(), spawn()
        said = {"id": "m1", "content": "Paused.", "stop_reason": "end_turn"}
        self.lines = prompt_line(ago=90, cwd=str(project)) + created_line(1, ago=90, session_id=OLD)
        self.lines += line(type="assistant", message=said, timestamp=iso(90))
        append(transcript_path(config, project, OLD), self.lines)
        put(config / "tasks" / OLD, 1, "in_progress")
        self.file = put_session(config, OLD, project, self.process.pid)

    def park(self):
        shutil.copytree(self.config / "tasks" / OLD, self.config / "tasks" / NEW)
        age(70, self.config / "tasks" / NEW)
        self.put_job(JOB, intent="my private prompt", movedFromSessionId=OLD)
        put_session(self.config, OLD, self.project, self.process.pid, parkedJobId=JOB)
        moved = line(type="continued-in", timestamp=iso(), continuedInSessionId=NEW)
        append(transcript_path(self.config, self.project, OLD), moved)

    def start_job(self, **fields):
        fields = {"kind": "bg", "jobId": JOB, "name": "my private prompt"} | fields
        self.put_spare(spare=True)
        return put_session(self.config, NEW, self.project, self.job.pid, **fields)

    def put_spare(self, **fields):
        fields |= {"kind": "bg", "jobId": SPARE[:8], "name": SPARE[:8]}
        put_session(self.config, SPARE, self.project, self.spare.pid, **fields)

    def put_job(self, job, **state):
        append(self.config / "jobs" / job / "state.json", b"").write_text(json.dumps(state))


@pytest.fixture
def terminal(config, project):
    with processes() as spawn:
        yield Terminal(config, project, spawn)


@pytest.mark.parametrize("is_beside", [False, True])
def test_it_stays_one_agent_and_the_panel_follows_its_list(config, project, terminal, is_beside):
    finder = Finder(config, project, under_pid=terminal.process.pid if is_beside else None)
    seen = []
    for step in (lambda: None, terminal.park, terminal.start_job):
        step()
        choice = finder.choose()
        seen.append(([agent.id for agent in finder.machine.agents], choice.ref.name))
    ids = [f"claude-{terminal.process.pid}"]
    assert seen == [(ids, OLD), (ids, OLD), (ids, NEW)]
    assert (choice.agent.pid, choice.agent.left_behind) == (terminal.job.pid, None)


def test_its_last_message_stands_until_it_has_a_transcript_of_its_own(config, project, terminal):
    finder = Finder(config, project)
    terminal.park()
    terminal.start_job()
    assert finder.choose().agent.last_message == "Paused."
    call = reply_line(("c1", "Bash", {"command": "make"}), reply="m2")
    append(transcript_path(config, project, NEW), terminal.lines + prompt_line() + call)
    terminal.put_job(JOB, intent="my private prompt")
    terminal.start_job(status="busy")
    for agent in (finder.choose().agent, *live_agents(config)):
        assert (agent.activity, agent.left_behind) == ("Run make", None)


def test_a_job_goes_by_its_prompt_which_is_not_the_stored_name_of_its_list(config, terminal):
    terminal.park()
    terminal.start_job()
    [agent] = live_agents(config)
    assert (agent.name, agent.list.agent_name) == ("my private prompt", None)
    terminal.start_job(name="Parser", nameSource="user")
    [agent] = live_agents(config)
    assert (agent.name, agent.list.agent_name) == ("Parser", "Parser")


def test_a_spare_becomes_an_agent_when_it_is_given_a_job(config, project, terminal):
    finder = Finder(config, project, under_pid=terminal.process.pid)
    terminal.park()
    terminal.start_job()
    terminal.put_job(SPARE[:8], intent="Fix the parser")
    terminal.put_spare(status="waiting")
    assert finder.choose().ref.name == NEW
    assert [agent.name for agent in finder.machine.agents] == [
        "Fix the parser",
        "my private prompt",
    ]


def test_a_job_outlives_its_terminal_and_no_key_can_reach_it(config, project, terminal):
    finder = Finder(config, project)
    terminal.park()
    terminal.start_job()
    before = finder.choose().agent
    assert "in the background" in why_no_pane(before)
    terminal.file.unlink()
    after = finder.choose().agent
    assert (after.id, after.ancestors) == (before.id, ())


def test_the_terminal_is_no_agent_once_its_job_has_ended(config, project, terminal):
    finder = Finder(config, project)
    terminal.park()
    job_file = terminal.start_job()
    assert finder.choose().live
    job_file.unlink()
    assert finder.choose().state == "gone"
    age(60, terminal.file)
    assert live_agents(config) == ()
