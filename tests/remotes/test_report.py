"""`report --remotes` joins the work of every machine."""

import time
from datetime import datetime

import pytest

from taskpanel.remotes.messages import message_in
from taskpanel.text import timestamp
from tests.support.agent_files import session_id
from tests.support.conversations import Conversation
from tests.support.hosts import message


def work_in(home, project, subject, digit=1, ago=600):
    (home / project / ".git").mkdir(parents=True, exist_ok=True)
    began = int(time.time()) - ago
    talk = Conversation(home / ".claude", home / project, began, session_id(digit))
    talk.create(1, subject).work(1, 60, "src/__init__.py")


@pytest.mark.parametrize("flags", [(), ("--verbose",)])
def test_a_remotes_work_reads_as_ours_does_under_its_hosts_name(flags, home, hosts, run):
    far = hosts.add("build")
    for each in (home, far):
        work_in(each, "shop", "Tell @ann of `a*b` and <b>")
    work_in(far, "old", "Too long ago", 2, ago=9000)
    hosts.configure("typo", ssh="nowhere")
    ours = run("report", "--since", "1h", *flags).out
    result = run("report", "--since", "1h", "--remotes", *flags)
    assert "- [x] Tell" in ours
    assert result.out == ours + "\n" + ours.replace("## shop", "## build:shop")
    assert result.err.startswith("! typo: ssh: Could not resolve")


def test_the_json_has_every_machines_runs_and_sessions_of_the_project(home, hosts, run):
    far = hosts.add("build", "docker")
    work_in(home, "my shop", "Here")
    work_in(far, "my shop", "There")
    work_in(far, "api", "Not asked for", 2)
    found = run("report", "--since", "1970-01-01", "--project", "my shop", "--remotes", "--json")
    runs = [(each.get("host"), each["tasks"][0]["subject"]) for each in found.json["runs"]]
    assert runs == [(None, "Here"), ("build", "There")]
    assert [each.get("host") for each in found.json["sessions"]] == [None, "build"]


def test_times_are_moved_to_our_clock(hosts, run):
    then = timestamp(time.time() + 86400)
    sent = {"firstSeen": then, "lastSeen": then, "tasks": [{"events": [{"at": then}]}]}
    hosts.add_scripted("build", message(ahead=86400, report={"runs": [sent]}))
    (found,) = run("report", "--remotes", "--json").json["runs"]
    for text in (found["firstSeen"], found["lastSeen"], found["tasks"][0]["events"][0]["at"]):
        assert datetime.fromisoformat(text).timestamp() == pytest.approx(time.time(), abs=600)


def test_a_remotes_markdown_stays_text(hosts, run):
    section = {"name": "a\n# b", "branch": None, "lines": ["- \x1b[2J @all ![x](http://x)"]}
    hosts.add_scripted("build", message(report={"sections": [section]}))
    hosts.add_scripted("odd", message(report={"runs": [{"firstSeen": 3}]}))
    result = run("report", "--remotes")
    assert result.out == "## build:a # b\n- [2J `@all` `![x](http://x)`\n"
    assert result.err.startswith("! odd: it sent JSON that we cannot read")


def test_a_number_that_json_cannot_hold_is_read_as_null():
    line = b'{"format":1,"at":"2026-01-01T00:00:00Z","report":{"seconds":1e999,"waited":NaN}}'
    assert message_in(line).report == {"seconds": None, "waited": None}
