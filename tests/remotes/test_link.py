"""One link, against a host that sends whatever the test gives it."""

import json
import os
import signal
from contextlib import ExitStack
from threading import Thread

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taskpanel.agents.model import AgentProgress
from taskpanel.errors import TaskpanelError
from taskpanel.remotes.link import Link
from taskpanel.remotes.messages import MOST_AGENTS, agents_in, message_in
from taskpanel.remotes.transport import LONGEST_LINE, Stop
from taskpanel.settings.model import Remote
from taskpanel.shapes import stream_record
from taskpanel.system.processes import is_running
from tests.support.hosts import agent, message, put_script
from tests.support.waiting import FakeClock, wait_until


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def connect(clock):
    with ExitStack() as stack:

        def connect(name, stop=None):
            link, stop = Link(Remote(name, "ssh", name), clock, lambda: None), stop or Stop()
            stack.callback(stop.close)
            thread = Thread(target=link.run, args=[stop], daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(stop.set)
            return link

        yield connect


def states(link):
    return [each.progress.agent.state for each in link.state.agents]


def test_a_silent_link_is_marked_within_ten_seconds_and_comes_back(hosts, connect, clock):
    hosts.add_scripted("build", message(agent(state="idle", done=1, total=2), pid=77))
    link = connect("build")
    wait_until(lambda: states(link) == ["idle"])
    clock.advance(9)
    assert wait_until(lambda: link.state.trouble) == "it does not answer"
    assert states(link) == ["unknown"]
    assert link.state.agents[0].progress.done == 1
    hosts.send("build", message(agents=None))
    wait_until(lambda: states(link) == ["idle"])
    assert (link.state.trouble, link.state.stream_pid, len(hosts.calls)) == (None, 77, 1)


def test_a_link_that_stays_silent_is_ended_and_made_again(hosts, connect, clock):
    hosts.add_scripted("build", message(agent()))
    link = connect("build")
    wait_until(lambda: states(link))
    client = wait_until(lambda: hosts.pids("build"))[0]
    os.kill(client, signal.SIGSTOP)
    clock.advance(21)
    wait_until(lambda: len(hosts.calls) == 2 and states(link) == ["working"])
    assert not is_running(client)


def test_the_pause_before_each_new_try_grows_up_to_a_minute(connect):
    pauses = []

    class Hurried(Stop):
        def wait(self, seconds):
            pauses.extend([seconds] if seconds >= 1 and seconds == int(seconds) else [])

    link = connect("nowhere", Hurried())
    wait_until(lambda: len(pauses) >= 8)
    assert pauses[:8] == [1, 2, 4, 8, 16, 32, 60, 60]
    assert "Could not resolve hostname" in link.state.trouble


def test_a_link_has_no_terminal_on_which_to_ask_for_a_password(hosts, connect):
    code = "import os; print(os.getsid(0) == os.getpid(), os.environ['SSH_ASKPASS_REQUIRE'])"
    put_script(hosts.root / "bin" / "ssh", f'exec python -c "{code}" >&2')
    link = connect("build")
    assert wait_until(lambda: link.state.trouble) == "True never"


def test_a_host_that_floods_or_hangs_does_not_hold_up_another(hosts, connect):
    hosts.add("flood", login="exec yes")
    hosts.add("hangs", login="exec cat")
    hosts.add_scripted("good", message(agent()))
    *_, good = map(connect, ("flood", "hangs", "good"))
    wait_until(lambda: states(good) == ["working"])
    hosts.send("good", message(agent(state="idle")))
    wait_until(lambda: states(good) == ["idle"])
    os.kill(wait_until(lambda: hosts.pids("flood"))[1], signal.SIGKILL)


@pytest.mark.parametrize(
    ("line", "trouble"),
    [
        ("x" * (LONGEST_LINE + 1), "it sent a line of more than 32 MiB"),
        ('{"format": 1, "at\n', "it sent a line that is not JSON"),
        ('{"format":' + "[" * 200_000 + "\n", "it sent a line that is not JSON"),
        (message(agent(done=-1)), "it sent JSON that we cannot read"),
        (message(agent(since="soon")), "it sent JSON that we cannot read"),
    ],
    ids=range(5),
)
def test_a_bad_line_drops_the_link_with_its_reason(line, trouble, hosts, connect):
    hosts.add_scripted("build", line)
    link = connect("build")
    assert wait_until(lambda: link.state.trouble).startswith(trouble)


def test_only_so_many_agents_are_taken(hosts, connect):
    hosts.add_scripted("build", message(*(agent(str(n)) for n in range(MOST_AGENTS + 1))))
    link = connect("build")
    assert len(wait_until(lambda: states(link))) == MOST_AGENTS
    assert link.state.warning == "only 200 of its 201 agents are shown"


def test_nothing_that_a_remote_sends_becomes_a_local_pid_path_or_control_sequence(tmp_path):
    text = "a\x1b]2;x\x07\u202e\ud83d" + "b" * 10_000
    texts = dict.fromkeys(("id", "project", "title", "waitingFor", "lastMessage"), text)
    sent = agent(**texts, pid=os.getpid(), list=str(tmp_path), host="other", state="dancing")
    (found,) = agents_in(message_in(message(sent).encode()).agents, "build", 0.0)
    got = found.progress.agent
    assert (got.pid, got.home, got.transcript, got.tmux_pane) == (None,) * 4
    assert (got.host, got.state, str(got.list.ref.path)) == ("build", "unknown", os.devnull)
    shown = got.id + got.label + got.waiting_for + got.last_message
    assert shown.isprintable()
    assert len(shown) < 6500


_WHOLE = stream_record(*agents_in([agent()], "build", 0.0)[0])
_TIMES = st.sampled_from(["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00"])
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()) | _TIMES,
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)


@given(st.dictionaries(st.sampled_from(sorted(_WHOLE)), _VALUES, max_size=2), _TIMES)
def test_any_value_gives_an_agent_that_can_be_printed_or_a_reason(fields, at):
    try:
        sent = message_in(message(_WHOLE | fields, at=at).encode())
        (found,) = agents_in(sent.agents, "build", -sent.at.timestamp())
    except TaskpanelError as error:
        assert str(error).startswith("it sent")
    else:
        assert isinstance(found.progress, AgentProgress)
        json.dumps(stream_record(*found), ensure_ascii=False, allow_nan=False).encode()
