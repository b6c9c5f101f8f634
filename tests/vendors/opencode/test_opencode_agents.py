import os
import subprocess
import sys
from pathlib import PureWindowsPath

import pytest

from taskpanel.agents.registry import TOOLS
from taskpanel.settings.model import Settings
from taskpanel.vendors.opencode import vendor
from tests.support.platforms import IS_WINDOWS

SESSION = "ses_d4ec4d263ffe2dlp0Wf4ZgQyVg"
MOMENTS = {
    "permission": ("waiting", "run sleep 4; touch built?", None),
    "running": ("working", None, None),
    "question": ("waiting", "Which database?", None),
    "edit-permission": ("waiting", "Write schema.sql?", None),
    "subagent-permission": ("waiting", "run sleep 3?", None),
    "subagent": ("working", None, None),
    "idle": ("idle", None, None),
    "thinking": ("working", None, None),
    "interrupted": ("idle", None, None),
    "failed": ("idle", None, "Bad Request"),
    "refused": ("idle", None, None),
}


@pytest.mark.parametrize("recording", ["interactive", "older-interactive"])
def test_each_moment_of_a_recorded_session(rig, recording):
    process = rig.launch()
    for moment in filter(None, (line.get("moment") for line in rig.recording(recording))):
        rig.play(recording, moment)
        agent = rig.agent()
        assert (agent.state, agent.waiting_for, agent.error) == MOMENTS[moment], moment
        assert agent.turn_started <= agent.since
    assert (agent.id, agent.pid) == (f"opencode-{process.pid}", process.pid)
    assert agent.has_used_list and agent.is_interactive and agent.project == rig.cwd


def test_activity_and_subagents(rig):
    rig.launch()
    rig.play("interactive", "running")
    assert (rig.agent().activity, rig.agent().subagents) == ("Run sleep 4; touch built", ())
    rig.play("interactive", "subagent")
    (subagent,) = rig.agent().subagents
    assert (subagent.job, subagent.activity) == ("Survey the tables", "Run sleep 3")
    assert (rig.agent().session, rig.agent().name) == (SESSION, "Scripted title")


def test_without_its_log_an_open_call_is_unknown(rig):
    rig.launch()
    rig.play("interactive", "permission")
    (rig.home / "log" / "opencode.log").unlink()
    assert rig.agent().state == "unknown"


def test_what_another_process_asked_is_not_this_ones_wait(rig):
    rig.launch()
    rig.play("interactive", "permission")
    log = rig.home / "log" / "opencode.log"
    *before, asking = log.read_text().splitlines()
    log.unlink()
    rig.write(log="\n".join([*before, asking.replace("run=", "run=0")]))
    assert rig.agent().state == "working"


def test_a_tool_that_may_run_unseen_once_allowed_is_unknown(rig):
    rig.launch()
    rig.play("interactive", "permission")
    rig.sql("""UPDATE part SET data = replace(data, '"bash"', '"tasks_task_list"')""")
    assert (rig.agent().state, rig.agent().waiting_for) == ("unknown", None)


def test_a_prompt_queued_behind_a_question_does_not_hide_it(rig):
    rig.launch()
    rig.play("interactive", "question")
    data = {"role": "user", "time": {"created": (at := 1798269900000)}}
    rig.write(message={"id": "msg_z", "session_id": SESSION, "time_created": at, "data": data})
    assert rig.agent().state == "waiting"


@pytest.mark.parametrize("words", ["-c", f"--session {SESSION}"])
def test_a_session_that_was_killed_at_work_is_idle_when_taken_up(rig, words):
    rig.play("interactive", "running")
    stranger = rig.launch(started=rig.clock.wall())
    assert rig.provider.scan().agents == ()
    rig.table.end(stranger)
    rig.launch(words, started=rig.clock.wall())
    assert (rig.agent().session, rig.agent().state) == (SESSION, "idle")


def test_its_own_helper_processes_and_other_commands_are_no_agents(rig):
    rig.play("run")
    process = rig.launch("run go")
    rig.table.start("/bin/opencode x language-server", rig.cwd, process.started + 1, process.pid)
    rig.launch("auth login", process.started + 2)
    assert (rig.agent().pid, rig.agent().is_interactive) == (process.pid, False)
    rig.table.end(process)
    rig.table.rows.pop(0)
    assert rig.provider.scan().agents == ()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows a process's open files")
def test_a_real_process_counts_only_for_the_home_whose_log_it_holds(rig, home, monkeypatch):
    monkeypatch.undo()
    with (rig.home / "log" / "opencode.log").open("w") as log:
        child = subprocess.Popen(["opencode"], executable="cat", stdin=-1, stdout=-1, stderr=log)
    with child:
        child.stdin.write(b"\n")
        child.stdin.flush()
        child.stdout.readline()
        assert child.pid in [
            each.process.pid for each in vendor.VENDOR(rig.home, rig.clock).processes()
        ]
        assert child.pid not in [
            each.process.pid for each in vendor.VENDOR(home, rig.clock).processes()
        ]


def test_the_older_format_watches_where_the_next_write_will_be(rig):
    rig.launch()
    rig.play("older-interactive", "permission")
    watched, before = set(rig.provider.scan().folders), rig.played
    rig.play("older-interactive", "running")
    lines = rig.recording("older-interactive")[before : rig.played]
    assert {(rig.home / n["file"]["path"]).parent for n in lines if "file" in n} & watched


def test_an_unknown_format_gives_one_notice_and_keeps_the_agent(rig):
    rig.launch()
    rig.play("interactive", "running")
    assert rig.agent() and not list(rig.provider.findings())
    rig.sql("ALTER TABLE part RENAME TO pieces")
    (finding,) = rig.provider.findings()
    scan = rig.provider.scan()
    assert scan.notices == (finding.fact,) and "format" in finding.fact
    assert [agent.state for agent in scan.agents] == ["unknown"]
    assert not list(rig.provider.findings())


def test_its_variables_name_the_home_and_the_database(rig, home, monkeypatch):
    assert TOOLS["opencode"].homes(Settings()) == [rig.home]
    rig.play("run")
    rig.close()
    for given in ("other.db", str(home / ("a #%.db" if IS_WINDOWS else "a #?%.db"))):
        rig.path = rig.path.rename(rig.home / given)
        monkeypatch.setenv("OPENCODE_DB", given)
        assert rig.new_provider().latest_list().ref.path == rig.path
    monkeypatch.setenv("XDG_DATA_HOME", os.fspath(home / "data"))
    assert TOOLS["opencode"].homes(Settings()) == [home / "data" / "opencode"]


def test_a_retry_is_told_until_the_next_request(rig):
    rig.launch()
    rig.play("interactive", "thinking")
    line = "timestamp=2026-12-26T07:29:00.000Z level={} run=7622b72d message={} session.id={} {}"
    error = 'error.error="AI_APICallError: Too Many Requests"'
    rig.write(log=line.format("ERROR", '"stream error"', SESSION, f"small=true {error}"))
    assert rig.agent().activity is None
    rig.write(log=line.format("ERROR", '"stream error"', SESSION, f"small=false {error}"))
    assert (rig.agent().state, rig.agent().activity) == ("working", "Retrying: Too Many Requests")
    rig.write(log=line.format("INFO", "stream", SESSION, "small=false"))
    assert rig.agent().activity is None


def test_the_database_of_another_channel_is_read(rig):
    rig.path = rig.home / "opencode-stable.db"
    rig.launch()
    rig.play("interactive", "running")
    assert (rig.agent().state, rig.agent().list.ref.path) == ("working", rig.path)
    assert len(rig.rows(rig.source())) == 2


def test_a_windows_folder_with_forward_slashes_is_matched(rig):
    rig.play("interactive", "running")
    rig.sql("UPDATE session SET directory = 'C:/work/shop'")
    found = rig.provider.vendor.written_in(PureWindowsPath(r"C:\work\shop"), 0.0, None)
    assert [each.session for each in found] == [SESSION]
