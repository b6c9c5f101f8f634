"""Agents in the panes of a private tmux, each over a shell that notes whatever reaches it."""

import json
import os
import signal
import socket
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from taskpanel.agents.lists.machine import Machine
from taskpanel.operations.pane.agent_pane import AgentPane, PaneReader, ShownScreen
from taskpanel.operations.pane.answering import Answering, KeyPress
from taskpanel.settings.model import Settings
from tests.support.tmux import private_tmux
from tests.support.waiting import FakeClock, wait_until

_PROGRAM = Path(__file__).with_name("pane_agent.py")
_SHELL = 'log=$1; shift; "$@"; stty raw -echo; exec cat >> "$log"'
_END_MARK = "<end>"


class PaneAgent:
    def __init__(self, tmux, config, number):
        self.tmux, self.config, self._number = tmux, config, number
        self.pane = tmux("new-window", "-d", "-P", "-F", "#{pane_id}", "cat")
        self._address = Path(os.environ["TMUX_TMPDIR"], f"agent{number}")
        self._shell_log = config.parent / f"shell{number}"
        self.start()

    def start(self):
        self._address.unlink(missing_ok=True)
        self._shell_log.write_text("")
        program = [sys.executable, _PROGRAM, self.config, str(self._number), self._address]
        self.tmux(
            "respawn-pane",
            "-k",
            "-t",
            self.pane,
            "sh",
            "-mc",
            _SHELL,
            "sh",
            self._shell_log,
            *program,
        )
        self.is_running, self._notes = True, []
        wait_until(self._answers)

    def _answers(self):
        try:
            return self.order("notes") is not None
        except (FileNotFoundError, ConnectionRefusedError):
            return False

    def order(self, *words):
        """Calls a method of the program. Returns each key so far, with the place it reached."""
        if self.is_running:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(30)
                connection.connect(str(self._address))
                connection.sendall(f"{json.dumps(words)}\n".encode())
                with connection.makefile() as stream:
                    self.pid, self._notes, self.prompts = json.loads(stream.readline())
        return [tuple(note) for note in self._notes]

    @property
    def keys(self):
        return self.order("notes")

    def leave_to_shell(self, signal_number=None):
        """Ends or suspends the agent. Its screen and its files stay as they are."""
        self.order("notes")
        self.is_running = False
        os.kill(self.pid, signal_number or signal.SIGKILL)
        wait_until(lambda: self.show("#{pane_current_command}") == "cat")

    def shell_input(self):
        self.tmux("set-buffer", _END_MARK, ";", "paste-buffer", "-d", "-t", self.pane)
        wait_until(lambda: self._shell_log.read_text().endswith(_END_MARK))
        return self._shell_log.read_text().removesuffix(_END_MARK)

    def show(self, tmux_format):
        return self.tmux("display-message", "-p", "-t", self.pane, tmux_format)

    def synchronize(self, state):
        self.tmux("set-option", "-w", "-t", self.pane, "synchronize-panes", state)

    def read(self):
        agents = Machine(Settings(str(self.config))).scan().agents
        return next(agent for agent in agents if agent.pid == self.pid)


def keep_in_step(clock, *agents):
    """Makes a fake clock's sleep last until the agents have reacted, however busy the machine."""

    def sleep(seconds):
        clock.advance(max(seconds, 0.1))
        for agent in agents:
            agent.order("notes")

    clock.sleep, clock.wall = sleep, time.time
    return clock


class User:
    """Someone who has begun to answer an agent, or to write to it."""

    def __init__(self, program, **settings):
        self.clock, self.agent = keep_in_step(FakeClock(), program), program.read()
        self.pane = AgentPane(self.agent, Settings(str(program.config), **settings), self.clock)
        self.answering = Answering(self.agent, self.pane)
        self.look()

    def look(self, seconds=1.0):
        self.shown_screen = ShownScreen(PaneReader(self.agent).screen(), self.clock.now())
        self.clock.advance(seconds)

    def press(self, *keys, is_paste=False):
        """Presses the keys in one burst, and returns the outcome of each."""
        presses = [KeyPress(key, self.clock.now(), self.shown_screen, is_paste) for key in keys]
        return [self.answering.press(each) for each in presses]


@contextmanager
def agents_in_tmux(monkeypatch, config):
    """Yields a function that starts an agent in a new window. Our process is inside that tmux."""
    started = []

    def start():
        started.append(PaneAgent(tmux, config, len(started) + 1))
        return started[-1]

    with private_tmux(monkeypatch) as tmux:
        tmux("new-session", "-d", "cat")
        monkeypatch.setenv("TMUX", tmux("display-message", "-p", "#{socket_path},#{pid},0"))
        yield start
