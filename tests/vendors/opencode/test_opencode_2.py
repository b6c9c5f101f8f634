import pytest

from taskpanel.agents.events import CommandRan, FileEdited, Prompted, TokensUsed, TurnEnded

RECORDING = "v2-interactive"
MOMENTS = {
    "permission": ("waiting", "run sleep 4 (+1 line)?", None, None),
    "running": ("working", None, "Run sleep 4 (+1 line)", None),
    "question": ("waiting", "Which database?", None, None),
    "edit-permission": ("waiting", "Write schema.sql?", None, None),
    "subagent-permission": ("waiting", "run sleep 3?", None, None),
    "subagent": ("working", None, "Agent Survey the tables", None),
    "idle": ("idle", None, None, None),
    "thinking": ("working", None, None, None),
    "interrupted": ("idle", None, None, None),
    "failed": ("idle", None, None, "Provider request failed with HTTP 400"),
    "refused": ("idle", None, None, None),
    "retrying": ("working", None, "Retrying: Provider request failed with HTTP 429", None),
    "long": ("working", None, "Run sleep 14", None),
}


@pytest.fixture
def terminal(rig):
    """Starts a terminal and the service, which is its child and works in the home."""
    started = rig.recording(RECORDING)[0]["session_v2"]["time_created"] / 1000 - 5
    rig.clock.epoch = started + 600
    process = rig.launch(started=started)
    rig.table.start("/bin/opencode serve --service", rig.home, started + 1, process.pid, False)
    return process


def events_of(rig, kind):
    batches = (b for each in rig.provider.transcripts() for b in rig.provider.events(each, None))
    return [e for b in batches if not b.info.is_subagent for e in b.events if isinstance(e, kind)]


def test_each_moment_of_a_recorded_session(rig, terminal):
    for moment, expected in MOMENTS.items():
        rig.play(RECORDING, moment)
        agent = rig.agent()
        assert (agent.state, agent.waiting_for, agent.activity, agent.error) == expected, moment
        assert agent.last_message == ("All done." if moment == "idle" else None)
    assert (agent.pid, agent.version, agent.has_used_list) == (terminal.pid, "2.2.5", False)


def test_each_turn_begins_and_ends_once_and_only_what_ran_is_a_command(rig):
    rig.play(RECORDING, "long")
    prompts = [each.text for each in events_of(rig, Prompted)]
    assert prompts == ["go", "more", "fail", "refuse", "retry", "long"]
    ends = [(bool(each.error), each.is_interrupted) for each in events_of(rig, TurnEnded)]
    assert ends == [(False, False), (False, True), (True, False), (False, True), (False, False)]
    (command,) = events_of(rig, CommandRan)
    assert (command.exit_code, command.output) == (3, "é\\ x two\n")
    (edit,) = events_of(rig, FileEdited)
    assert (edit.change, edit.diff) == ("created", "@@ -0,0 +1,1 @@\n+a\n")


def test_a_call_just_made_is_not_yet_a_wait(rig, terminal):
    rig.play(RECORDING, "permission")
    rig.clock.epoch = rig.agent().since + 0.5
    assert (rig.agent().state, rig.provider.scan().unsettled) == ("working", (terminal.pid,))


def test_without_its_log_an_open_command_is_unknown(rig, terminal):
    rig.play(RECORDING, "running")
    (rig.home / "log" / "opencode.log").unlink()
    assert rig.agent().state == "unknown"


def test_a_session_works_on_in_the_service_and_a_new_terminal_takes_it_up(rig, terminal):
    rig.play(RECORDING, "running")
    before = rig.agent()
    rig.table.end(terminal)
    (alone,) = rig.provider.scan().agents
    assert (alone.id, alone.state, alone.pid, alone.cwd) == (before.id, "working", None, rig.cwd)
    later = rig.launch("-c", started=rig.clock.wall())
    assert (rig.agent().pid, rig.agent().state) == (later.pid, "working")
    rig.table.end(later)
    rig.play(RECORDING, "idle")
    assert rig.provider.scan().agents == ()


@pytest.mark.parametrize(
    ("server", "minute", "states"),
    [("--stdio", 17, []), ("--service", 17, ["working"]), ("--stdio", 10, ["working"])],
)
def test_a_session_that_was_killed_with_its_own_server_is_not_the_services(
    rig, terminal, server, minute, states
):
    start = f"timestamp=2026-12-27T05:{minute}:44.000Z level=INFO run=63678b29"
    rig.write(log=f'{start} message="cli starting" args="[\\"serve\\",\\"{server}\\"]"')
    rig.write(log=f'{start} message="location services booted" directory={rig.cwd} role=server')
    rig.write(log=f"{start.replace(':44.', ':48.')} role=server")
    rig.play(RECORDING, "running")
    rig.table.end(terminal)
    assert [agent.state for agent in rig.provider.scan().agents] == states


def test_doctor_names_the_version_and_a_table_that_has_moved(rig):
    rig.play(RECORDING, "idle")
    (finding,) = rig.provider.findings()
    assert "2.2.5" in finding.fact and not finding.is_fault
    rig.sql("ALTER TABLE session_message RENAME TO entries")
    assert [each.fact for each in rig.provider.findings() if each.is_fault] == [
        "A session of OpenCode cannot be read: not in a format that this version knows"
        " (no such table: session_message)"
    ]


def test_an_upgrade_doubles_nothing_and_both_versions_go_on(rig):
    rig.play("interactive", "idle")
    tokens, plan = events_of(rig, TokensUsed), rig.rows(rig.source())
    session = rig.provider.latest_list().ref.name
    columns = "id, parent_id, directory, title, time_created, time_updated"
    rig.sql(f"INSERT INTO session_v2 ({columns}) SELECT {columns} FROM session")
    for key, owner, at in rig.sql("SELECT id, session_id, time_created FROM message"):
        # As in a real upgrade, a copy keeps its id and gets another time of completion.
        data = {"time": {"created": at, "completed": at + 1}, "tokens": {"output": 10}}
        row = {"id": key, "session_id": owner, "type": "assistant", "time_created": at}
        rig.write(session_message=row | {"data": data})
    assert (events_of(rig, TokensUsed), rig.rows(rig.source())) == (tokens, plan)

    process = rig.launch()
    rig.play("interactive", "thinking")
    assert (rig.agent().state, rig.agent().has_used_list) == ("working", True)
    rig.table.end(process)

    at = int(rig.clock.wall() * 1000)
    rig.launch(started=rig.clock.wall() - 1)
    row = {"id": "msg_z", "session_id": session, "type": "user", "time_created": at}
    rig.write(session_message=row | {"data": {"time": {"created": at}, "text": "Go on"}})
    rig.sql("UPDATE session_v2 SET time_updated = ? WHERE id = ?", at, session)
    assert (rig.agent().session, rig.agent().state) == (session, "working")
    assert events_of(rig, Prompted)[-1].text == "Go on" and rig.rows(rig.source()) == plan


def test_a_terminal_keeps_its_session_when_that_moves_to_another_folder(rig, terminal):
    rig.play(RECORDING, "idle")
    before = rig.agent()
    at = int(before.updated * 1000) + 60_000
    move = {"time": {"created": at}, "previous": {"location": {"directory": str(rig.cwd)}}}
    row = {"id": "msg_z", "session_id": before.session, "type": "location-switched"}
    rig.write(session_message=row | {"time_created": at, "time_updated": at, "data": move})
    rig.sql("UPDATE session_v2 SET directory = '/other' WHERE id = ?", before.session)
    assert (rig.agent().session, rig.agent().cwd.name) == (before.session, "other")
