import itertools
import json
import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import pytest

from taskpanel.agents import events
from taskpanel.agents.transcripts.diffs import EMPTY_FILE
from taskpanel.vendors.copilot import todos, vendor
from tests.real_agents.recording import batches_of, provider_of
from tests.support.homes import Home
from tests.support.process_table import ProcessTable
from tests.support.waiting import FakeClock

SESSION = "717868d4-5948-442f-8b08-89da87f00d07"
START = 1_800_000_000
TWO_TODOS = "INSERT INTO todos (id, title) VALUES ('test', 'Test; then ship'), ('fix', 'Fix')"


class Session:
    """Writes records in the shapes of Copilot CLI 1.0.102."""

    def __init__(self, home, name=SESSION):
        self.folder = home / ".copilot" / "session-state" / name
        self.folder.mkdir(parents=True)
        self.cwd, self._numbers = home / "shop", itertools.count(1)
        self.mark = self.folder / "inuse.1.hold"
        self.mark.touch()
        os.utime(self.mark, (START, START))

    def begin(self):
        self.write("session.start", context={"cwd": str(self.cwd)}, copilotVersion="1.0.102")
        self.write("user.message", content="go")
        return self

    def write(self, kind, agent=None, **data):
        number = next(self._numbers)
        at = datetime.fromtimestamp(START + number, UTC).isoformat()
        record = {"type": kind, "data": data, "id": f"e{number}", "timestamp": at}
        with (self.folder / "events.jsonl").open("a") as file:
            print(json.dumps(record | ({"agentId": agent} if agent else {})), file=file)

    def start(self, tool, **arguments):
        call = f"call{next(self._numbers)}"
        self.write("tool.execution_start", toolCallId=call, toolName=tool, arguments=arguments)
        return call

    def end(self, call, success=True, **data):
        self.write("tool.execution_complete", toolCallId=call, success=success, **data)

    def sql(self, query, error=None):
        self.end(self.start("sql", query=query), not error, error={"message": error})


@pytest.fixture
def session(home):
    return Session(home).begin()


@pytest.fixture
def held(session, monkeypatch):
    """The files that a running Copilot has open."""
    ProcessTable(monkeypatch).start("/opt/copilot", session.cwd, START)
    paths = [str(session.mark)]
    monkeypatch.setattr(vendor, "open_files", lambda _: paths)
    return paths


def agent():
    (found,) = provider_of("copilot").scan().agents
    return found


def plan():
    provider = provider_of("copilot")
    source = provider.open(next(iter(provider.lists())).ref)
    return [each.task for each in source.read(source.names()).seen], source.outdated


def found(kind):
    return [e for batch in batches_of("copilot") for e in batch.events if isinstance(e, kind)]


def test_the_plan_stands_in_order_with_its_dependencies(session):
    session.sql(f"{TWO_TODOS}; INSERT INTO todo_deps VALUES ('test', 'fix')")
    session.sql("update todos set status = 'done', description = 'In a.py' where id = 'fix'")
    (test, fix), outdated = plan()
    assert (test.id, test.subject, test.blocked_by) == ("1", "Test; then ship", ("2",))
    assert (fix.status, fix.description, fix.blocks) == ("completed", "In a.py", ("1",))
    assert outdated is None


def test_only_the_statements_that_succeeded_count(session):
    session.sql(TWO_TODOS)
    session.sql("DELETE FROM todos", error="Permission denied")
    done = "UPDATE todos SET status = 'done' WHERE id ="
    error = "SQL Error after statement 2\n\nCompleted 1 statement(s) before failure:"
    session.sql(f"{done} 'fix'; UPDATE absent SET a = 1; {done} 'test'", error)
    assert [task.status for task in plan()[0]] == ["pending", "completed"]


def test_a_reading_from_a_cursor_knows_the_earlier_todos(session):
    session.sql(TWO_TODOS)
    cursor = batches_of("copilot")[-1].cursor
    session.sql("UPDATE todos SET title = title || '!' WHERE id = 'fix'")
    provider = provider_of("copilot")
    (batch,) = provider.events(*provider.transcripts(), cursor)
    (changed,) = (each for each in batch.events if isinstance(each, events.PlanSet))
    assert [step.subject for step in changed.steps] == ["Test; then ship", "Fix!"]


@pytest.mark.parametrize(
    "query",
    [
        "ATTACH '{folder}/todo.db' AS other; CREATE TABLE other.todos (a)",
        "VACUUM INTO '{folder}/todo.db'",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
        "INSERT INTO todos (id, title) SELECT i, i FROM n",
        "UPDATE todos SET description = (SELECT count(*) FROM " + ", ".join(["todos"] * 40) + ")",
        "UPDATE todos SET description = zeroblob(1000000000)",
        "DROP TABLE todo_deps",
    ],
)
def test_sql_that_would_write_a_file_or_not_end_makes_the_plan_old(session, tmp_path, query):
    session.sql(TWO_TODOS)
    session.sql(query.format(folder=tmp_path))
    tasks, outdated = plan()
    assert [task.subject for task in tasks] == ["Test; then ship", "Fix"]
    assert outdated.startswith("the model changed")
    assert not (tmp_path / "todo.db").exists()


def test_half_an_emoji_in_a_todo_does_not_lose_it(session):
    session.sql("INSERT INTO todos (id, title) VALUES ('a', 'Ship \ud83d')")
    assert [task.subject for task in plan()[0]] == ["Ship ?"]


def test_it_waits_at_a_permission_prompt_until_the_answer(session, held):
    call = session.start("bash", command="npm publish")
    session.write("permission.requested", permissionRequest={"toolCallId": call})
    assert (agent().state, agent().waiting_for) == ("waiting", "run npm publish?")
    session.write("permission.completed", toolCallId=call)
    assert (agent().state, agent().activity) == ("working", "Run npm publish")


def test_it_waits_at_a_question_and_is_idle_after_escape(session, held):
    schema = {"properties": {"store": {"enum": ["Redis", "SQLite"]}}}
    session.start("ask_user", message="Which store?", requestedSchema=schema)
    assert (agent().waiting_for, agent().request.options) == ("Which store?", ("Redis", "SQLite"))
    session.write("abort")
    assert (agent().state, agent().turn_end.is_interrupted) == ("idle", True)


def test_neither_the_end_of_a_reply_nor_a_subagent_ends_the_turn(session, held):
    session.start("task", description="Look around")
    session.write("assistant.turn_end")
    session.write("assistant.message", agent="sub", content="Looked.", toolRequests=[])
    assert (agent().state, agent().last_message) == ("working", None)
    assert [each.job for each in agent().subagents] == ["Look around"]


def test_it_stops_on_an_error(session, held):
    session.write("session.error", message="400 Bad Request")
    assert (agent().state, agent().error) == ("idle", "400 Bad Request")


def test_after_new_it_is_one_agent_in_the_new_session(session, held, home):
    session.write("assistant.message", content="Done.")
    new = Session(home, "new-session")
    os.utime(new.mark, (START + 60, START + 60))
    held.append(str(new.mark))
    assert (agent().session, agent().state, agent().cwd) == ("new-session", "idle", session.cwd)


@pytest.mark.parametrize(("user_named", "name"), [("true", "auth: part 2"), ("false", None)])
def test_only_a_name_that_the_user_gave_is_taken(session, held, user_named, name):
    text = f"name: 'auth: part 2'\nuser_named: {user_named}\n"
    (session.folder / "workspace.yaml").write_text(text)
    assert agent().name == name


def test_a_command_in_the_background_has_no_result_until_one_is_read(session):
    started = {"content": "<command started in background with shellId: 2>"}
    session.end(session.start("bash", command="pytest"), result=started)
    ended = {"content": "1 failed\n<shellId: 2 completed with exit code 1>"}
    session.end(session.start("read_bash"), result=ended, shellExecution={"exitCode": 1})
    ran = [(each.command, each.exit_code, each.output) for each in found(events.CommandRan)]
    assert ran == [("pytest", None, ""), ("pytest", 1, "1 failed")]


def test_a_refused_command_and_the_users_own_are_not_the_agents_work(session):
    session.end(session.start("bash", command="pytest"), success=False)
    own = {"toolCallId": "own", "isUserRequested": True}
    session.write("tool.execution_start", toolName="bash", arguments={"command": "make"}, **own)
    session.write("tool.execution_complete", success=True, shellExecution={"exitCode": 0}, **own)
    assert found(events.CommandRan) == []


def save_todos(session, written, *rows):
    """Writes Copilot's own database."""
    path = session.folder / "session.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("CREATE TABLE todos (id, title, description, status)")
        database.execute("CREATE TABLE todo_deps (todo_id, depends_on)")
        database.executemany("INSERT INTO todos VALUES (?, ?, '', ?)", rows)
    os.utime(path, (written, written))
    return path


def test_a_rewind_keeps_the_todos_whose_sql_it_cut_out(session):
    session.sql(TWO_TODOS)
    save_todos(session, START, ("fix", "Fix", "done"), ("doc", "Document", "pending"))
    session.write("session.info", infoType="rewind")
    assert [(task.subject, task.status) for task in plan()[0]] == [
        ("Fix", "completed"),
        ("Document", "pending"),
    ]
    session.sql("UPDATE todos SET status = 'done' WHERE id = 'doc'")
    tasks, outdated = plan()
    assert ([task.status for task in tasks], outdated) == (["completed"] * 2, None)


def test_saved_todos_are_not_dated_before_they_were_written(session):
    session.sql(TWO_TODOS)
    session.write("session.info", infoType="rewind")
    cursor = batches_of("copilot")[-1].cursor
    save_todos(session, START + 8, ("fix", "Fix", "done"))
    assert "rewound" in plan()[1]
    session.sql("UPDATE todos SET status = 'done' WHERE id = 'fix'")
    provider = provider_of("copilot")
    (batch,) = provider.events(*provider.transcripts(), cursor)
    (changed,) = (each for each in batch.events if isinstance(each, events.PlanSet))
    assert (changed.at, [step.subject for step in changed.steps]) == (START + 9, ["Fix"])
    assert plan()[1] is None


def test_a_damaged_database_leaves_the_plan_old_after_a_rewind(session):
    session.sql(TWO_TODOS)
    (path := session.folder / "session.db").write_bytes(b"no database" * 100)
    os.utime(path, (START, START))
    session.write("session.info", infoType="rewind")
    tasks, outdated = plan()
    assert len(tasks) == 2 and "rewound" in outdated


def put_on_screen(session, held, seconds):
    log = session.folder.parents[1] / "logs" / "process-1-1.log"
    log.parent.mkdir(exist_ok=True)
    at = datetime.fromtimestamp(START + seconds, UTC).strftime("%FT%T.000Z")
    with log.open("a") as file:
        print(f"{at} [INFO] Registering foreground session: {session.folder.name}", file=file)
    held.append(str(log))


def test_a_resumed_session_shows_before_its_first_prompt(session, held):
    session.start("bash", command="killed")
    held.clear()
    put_on_screen(session, held, 60)
    assert (agent().session, agent().state, agent().since) == (SESSION, "idle", START + 60)


def test_closing_a_killed_call_after_a_resume_is_no_work(session, held):
    call = session.start("bash", command="killed")
    session.write("session.resume")
    os.utime(session.mark, (START + 5.5, START + 5.5))
    session.end(call, success=False, interactionId="resume")
    assert agent().state == "idle"


def test_a_session_that_is_out_of_sight_shows_while_it_needs_the_user(session, held, home):
    call = session.start("bash", command="npm publish")
    session.write("permission.requested", permissionRequest={"toolCallId": call})
    put_on_screen(Session(home, "new-session"), held, 60)
    shown, behind = provider_of("copilot").scan().agents
    assert (shown.session, shown.state) == ("new-session", "idle") and shown.pid
    assert (behind.session, behind.state, behind.pid) == (SESSION, "waiting", None)
    session.write("abort")
    assert agent().session == "new-session"
    put_on_screen(session, held, 70)
    assert (agent().session, agent().pid) == (SESSION, shown.pid)


def state_at(seconds):
    clock = FakeClock()
    clock.epoch = START + seconds
    (found,) = Home("copilot", Path.home() / ".copilot", clock).scan().agents
    return found.state


def test_autopilot_works_between_its_turns_and_ends_with_its_summary(session, held):
    session.write("user.message", content="go on", agentMode="autopilot")
    session.write("assistant.message", content="One.")
    assert (state_at(4.3), state_at(10)) == ("working", "idle")
    session.write("session.task_complete", summary="All is done.")
    assert agent().last_message == "All is done."
    assert state_at(5.3) == "idle"


def test_a_subagent_in_the_background_keeps_its_lead_at_work(session, held):
    call = session.start("task", description="Look around", mode="background")
    session.write("subagent.started", "sub", toolCallId=call, executionMode="background")
    session.end(call)
    own = session.start("bash", command="npm publish")
    session.write("permission.requested", "sub", permissionRequest={"toolCallId": own})
    session.write("assistant.message", content="I wait.")
    assert (agent().state, agent().waiting_for) == ("waiting", "run npm publish?")
    session.end(own)
    assert (agent().state, [each.job for each in agent().subagents]) == ("working", ["Look around"])
    session.write("subagent.completed", "sub", toolCallId=call)
    assert (state_at(600), agent().subagents) == ("idle", ())


def test_each_shell_gets_its_own_result_also_in_a_later_reading(session):
    for name in ("unit", "slow"):
        started = {"content": f"<command started in background with shellId: test-{name}>"}
        session.end(session.start("bash", command=f"pytest {name}"), result=started)
    cursor = batches_of("copilot")[-1].cursor
    ended = {"content": "\n<shellId: test-unit completed with exit code 4>"}
    session.end(session.start("view"), result=ended)
    session.end(session.start("read_bash"), result=ended)
    provider = provider_of("copilot")
    (batch,) = provider.events(*provider.transcripts(), cursor)
    ran = [each for each in batch.events if isinstance(each, events.CommandRan) and each.exit_code]
    assert [(each.command, each.exit_code, each.at) for each in ran] == [
        ("pytest unit", 4, START + 14)
    ]


def test_what_a_fork_copied_is_marked_as_repeated(home):
    fork = Session(home)
    start = {"type": "session.start", "timestamp": datetime.fromtimestamp(START + 2, UTC)}
    (fork.folder / "events.jsonl").write_text(json.dumps(start, default=str) + "\n")
    fork.write("user.message", content="copied")
    fork.write("user.message", content="own")
    prompts = [(e.text, b.info.is_repeat) for b in batches_of("copilot") for e in b.events]
    assert prompts == [("copied", True), ("own", False)]


def test_a_fork_begins_with_no_todos(home):
    fork = Session(home)
    start = {"type": "session.start", "timestamp": datetime.fromtimestamp(START + 5, UTC)}
    (fork.folder / "events.jsonl").write_text(json.dumps(start, default=str) + "\n")
    fork.sql(TWO_TODOS)
    fork.write("session.info", infoType="rewind")
    assert found(events.PlanSet) == []
    fork.sql("INSERT INTO todos (id, title) VALUES ('fix', 'Fix it another way')")
    tasks, outdated = plan()
    assert ([task.subject for task in tasks], outdated) == (["Fix it another way"], None)


def diff_of(session, tool, hunks, said=""):
    result = {"content": said, "detailedContent": f"\ndiff --git a/a b/a\n--- a\n+++ b\n{hunks}"}
    session.end(session.start(tool, path="a"), fileEdits=[{"path": "a"}], result=result)
    return found(events.FileEdited)[-1].diff


def test_the_end_of_a_file_is_no_line_of_its_diff(session):
    first = "@@ -1,2 +1,3 @@\n a\n+b\n \n"
    assert diff_of(session, "edit", f"{first}@@ -8,3 +9,3 @@\n x\n-y\n+z\n \n") == (
        f"{first}@@ -8,2 +9,2 @@\n x\n-y\n+z\n"
    )
    assert diff_of(session, "edit", whole := "@@ -1,2 +1,2 @@\n-x\n+y\n z\n") == whole


def test_an_empty_file_has_no_line(session):
    said = "Created file a with 0 characters"
    assert diff_of(session, "create", "@@ -1,0 +1,1 @@\n+\n", said) == EMPTY_FILE


def test_a_command_starts_when_its_permission_is_given(session):
    call = session.start("bash", command="make")
    session.write("permission.requested", permissionRequest={"toolCallId": call})
    session.write("permission.completed", toolCallId=call)
    session.end(call, shellExecution={"exitCode": 0})
    [ran], [answer] = found(events.CommandRan), found(events.PermissionAnswered)
    assert ran.started == answer.at


def test_an_sqlite_that_cannot_load_a_copy_leaves_the_plan_old(session, monkeypatch):
    class Limited(sqlite3.Connection):
        deserialize = property()

    with closing(sqlite3.connect(session.folder / "session.db")) as database:
        database.executescript(todos._SCHEMA)
    session.sql(TWO_TODOS)
    session.write("session.info", infoType="rewind")
    assert not found(events.PlanUnreadable)
    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Limited))
    assert len(found(events.PlanUnreadable)) == 1
