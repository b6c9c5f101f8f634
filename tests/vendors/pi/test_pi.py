import json
import re
import time
from datetime import UTC, datetime

import pytest

from taskpanel.agents import events
from taskpanel.cli import main
from taskpanel.clock import Clock
from taskpanel.vendors.pi import vendor
from tests.real_agents.recording import batches_of, provider_of
from tests.support.process_table import ProcessTable


@pytest.fixture
def write(home, monkeypatch):
    """Appends an entry, in the shape of Pi 1.10.0, to the session of a running Pi."""
    cwd = home / "my shop"
    ProcessTable(monkeypatch).start("pi", cwd, time.time() - 5)
    name = re.sub("[/:]", "-", cwd.as_posix().removeprefix("/"))
    folder = home / ".pi/agent/sessions" / f"--{name}--"
    folder.mkdir(parents=True)

    def write(kind="message", **fields):
        entry = {"type": kind, "id": "e", "timestamp": datetime.now(UTC).isoformat()}
        entry |= {"message": fields} if kind == "message" else fields
        with (folder / "2026-12-27T05-04-46-548Z_01a2b5e3.jsonl").open("a") as file:
            print(json.dumps(entry), file=file)

    write("session", cwd=str(cwd))
    write(role="user", content="go")
    return write


def agent():
    (found,) = provider_of("pi").scan().agents
    return found


def call(write, tool, **arguments):
    block = {"type": "toolCall", "id": "c", "name": tool, "arguments": arguments}
    write(role="assistant", content=[block], stopReason="toolUse")


def answer(write, text, is_error, **more):
    content = [{"type": "text", "text": text}]
    write(role="toolResult", toolCallId="c", content=content, isError=is_error, **more)


def found(kind):
    return [e for batch in batches_of("pi") for e in batch.events if isinstance(e, kind)]


def test_a_process_is_paired_with_the_session_of_its_folder(write):
    call(write, "read", path="a.py")
    write("session_info", name="auth")
    assert (agent().session, agent().name, agent().has_used_list) == ("01a2b5e3", "auth", False)
    assert (agent().state, agent().activity) == ("working", "Read a.py")


def test_an_error_and_escape_end_the_turn(write):
    write(role="assistant", content=[], stopReason="error", errorMessage="400 Bad Request")
    assert (agent().state, agent().error) == ("idle", "400 Bad Request")
    write(role="user", content="again")
    write(role="assistant", content=[], stopReason="aborted")
    assert (agent().error, agent().turn_end.is_interrupted) == (None, True)


def test_the_users_own_command_starts_no_turn(write):
    write(role="assistant", content=[{"type": "text", "text": "Done."}], stopReason="stop")
    write(role="bashExecution", command="pytest", exitCode=1)
    assert (agent().state, agent().last_message) == ("idle", "Done.")
    assert found(events.CommandRan) == []


@pytest.mark.parametrize(
    ("text", "is_error", "details", "result"),
    [
        ("(no output)", False, None, (0, "", False)),
        ("Command aborted", True, None, (None, "Command aborted", False)),
        ("Command exited with code 3", False, None, (0, "Command exited with code 3", False)),
        ("ok", False, {"truncation": {"truncated": True}}, (0, "ok", True)),
    ],
)
def test_a_command_has_only_the_result_that_is_proven(write, text, is_error, details, result):
    call(write, "bash", command="make")
    answer(write, text, is_error, details=details)
    (ran,) = found(events.CommandRan)
    assert (ran.exit_code, ran.output, ran.is_output_cut) == result


def test_an_edit_that_failed_is_none(write):
    call(write, "edit", path="a.py")
    answer(write, "Could not find the text", True)
    assert found(events.FileEdited) == []


def test_a_request_that_is_tried_again_is_no_stop_for_a_minute(write, monkeypatch):
    write(role="assistant", content=[], stopReason="error", errorMessage="529 Overloaded")
    write("context_edit", targetId="e", replacement=None)
    assert (agent().state, agent().error) == ("unknown", None)
    assert agent().activity == "Retrying: 529 Overloaded"
    monkeypatch.setattr(Clock, "wall", lambda _: time.time() + 61)
    assert (agent().state, agent().error) == ("idle", "529 Overloaded")


def test_a_name_from_before_the_latest_turns_is_kept(write):
    write("session_info", name="auth")
    write(role="user", content="long " * 10_000)
    write(role="user", content="again")
    assert agent().name == "auth"


def test_many_settings_and_commands_of_the_users_are_no_unknown_format(write):
    provider = provider_of("pi")
    provider.scan()
    for _ in range(50):
        write("thinking_level_change")
        write(role="bashExecution", command="ls")
    assert provider.scan().notices == ()


def test_what_a_fork_copied_is_marked_as_repeated(write):
    write("message", role="user", content="own")
    (path,) = (each.path for each in provider_of("pi").transcripts())
    header, copied, own = map(json.loads, path.read_text().splitlines())
    copied["timestamp"] = "2020-01-01T00:00:00Z"
    path.write_text("".join(f"{json.dumps(each)}\n" for each in (header, copied, own)))
    prompts = [(e.text, batch.info.is_repeat) for batch in batches_of("pi") for e in batch.events]
    assert prompts == [("go", True), ("own", False)]


def test_old_sessions_are_not_searched_for_a_plan(write, monkeypatch):
    provider = provider_of("pi")
    monkeypatch.setattr(vendor.Pi, "transcripts", lambda _: pytest.fail("listed"))
    assert [*provider.lists(), *provider.lists_of_project("my shop")] == []
    assert provider.latest_list() is None


@pytest.mark.parametrize(("given", "meant"), [("@a.py", "my shop/a.py"), ("~/a.py", "a.py")])
def test_a_path_is_read_as_pi_reads_it(write, home, given, meant):
    call(write, "write", path=given, content="x")
    answer(write, "Written", False)
    assert [each.path for each in found(events.FileEdited)] == [str(home / meant)]


def test_a_session_is_found_by_the_start_of_its_id(write):
    provider = provider_of("pi")
    assert [each.ref.name for each in provider.lists_by_id("01A2")] == ["01a2b5e3"]
    assert provider.lists_by_id("b5e3") == []


def test_a_tick_is_reported_under_its_project(write, capsys):
    call(write, "edit", path="TODO.md")
    answer(write, "Done", False, details={"patch": "@@ -1 +1 @@\n-- [ ] Dig\n+- [x] Dig\n"})
    main(["report", "--since", "1h"])
    report = capsys.readouterr().out
    assert "## my shop" in report
    assert "- [x] Dig" in report
