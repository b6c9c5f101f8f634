"""Sends messages to a real agent in tmux, in each mode of its box: `make agents ARGS=--messages`.

Each scene notes what was written to the pane, and the screens on which that was decided.
"""

import gzip
import json
import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

from taskpanel.agents.lists.machine import Machine
from taskpanel.clock import Clock
from taskpanel.errors import TaskpanelError
from taskpanel.operations.pane.agent_pane import AgentPane
from taskpanel.operations.pane.messaging import NotConfirmed, send_message
from taskpanel.settings.model import Settings
from taskpanel.system import tmux_keys
from tests.real_agents.contract import expect
from tests.real_agents.releases import PROJECT

RECORDINGS = Path(__file__).parents[1] / "fixtures" / "message_boxes"
SHORT = "touch up the docs"
MESSAGES = {
    "short": SHORT,
    "wide": "日本語のテキストを直して " * 6 + "é ok",
    "review": "Comments:\n\na.py:14\n`    recent = [at for at in x]`\nUse a deque.\n\n`@cache` 👍",
    "wrapped": " ".join(f"w{number}" for number in range(110)),
    "long": "word and more " * 110,
    "lines": "\n".join(f"line {number} `x`" for number in range(40)),
}
# What terminals send when a pane loses and gains the focus.
_FOCUS_OUT, _FOCUS_IN = "\x1b[O", "\x1b[I"
_SECONDS_TO_REACT, _SECONDS_TO_IDLE = 8, 180


def _tmux(*words):
    command = ["tmux", "-u", "-f", os.devnull, *words]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout


def _screen():
    return _tmux("capture-pane", "-p", ";", "display-message", "-p", "#{cursor_x} #{cursor_y}")


def _settle():
    screens = []
    while len(screens) < 10 and (len(screens) < 3 or screens[-1] != screens[-2]):
        time.sleep(0.6)
        screens.append(_screen())


def _press(*keys):
    """Presses each key, and waits for the screen to change, if it does, and then to rest."""
    for key in keys:
        before, deadline = _screen(), time.monotonic() + _SECONDS_TO_REACT
        _tmux("send-keys", key)
        while _screen() == before and time.monotonic() < deadline:
            time.sleep(0.3)
        _settle()


def _idle_agent():
    deadline = time.monotonic() + _SECONDS_TO_IDLE
    while time.monotonic() < deadline:
        agents = Machine(Settings()).scan().agents
        if idle := [each for each in agents if each.state == "idle" and each.last_message]:
            _settle()
            return idle[0]
        time.sleep(0.5)
    raise AssertionError(f"the agent is not idle:\n{_screen()}")


def _scene(name, agent, text, wanted):
    result = "sent"
    with (
        mock.patch.object(tmux_keys, "send_text", wraps=tmux_keys.send_text) as paste,
        mock.patch.object(tmux_keys, "send_key", wraps=tmux_keys.send_key) as enter,
    ):
        try:
            send_message(AgentPane(agent, Settings(), Clock()), text)
        except TaskpanelError as error:
            result = "pasted" if isinstance(error, NotConfirmed) else "refused"
            print(f"{name}: {error}")
    if result != wanted:
        print(_tmux("capture-pane", "-p"))
    expect((name, result), (name, wanted))
    captures = [each.args[0].capture for each in (*paste.call_args_list, *enter.call_args_list[:1])]
    captures = captures or [AgentPane(agent, Settings(), Clock()).capture()]
    screens = [[each.screen, each.cursor] for each in captures]
    return {"scene": name, "text": text, "result": result, "screens": screens}


def _scenes(kind):
    def refused(name, *keys):
        _press(*keys)
        return _scene(name, agent, SHORT, "refused")

    def sent(name, text):
        return _scene(name, _idle_agent(), text, "sent")

    agent = _idle_agent()
    yield refused("shell", "!")
    _press("Escape" if kind == "gemini" else "BSpace")
    yield refused("half typed", "x")
    yield refused("half typed, cursor at start", "Home")
    yield refused("slash", "End", "BSpace", "/")
    yield refused("model menu", "models" if kind == "opencode" else "model", "Enter")
    _press("Escape", _FOCUS_OUT)
    yield sent("unfocused", SHORT)
    _press(_FOCUS_IN, "BTab")
    yield from (sent(name, text) for name, text in MESSAGES.items())
    for width, height in ((160, 30), (30, 14)):
        _tmux("resize-window", "-x", str(width), "-y", str(height))
        yield from (sent(f"{width}x{height} {n}", MESSAGES[n]) for n in ("review", "wrapped"))


def play(kind, command, environment, has_colors):
    """Returns the scenes. Several agents draw another box in a terminal that tells its colours."""
    _tmux("new-session", "-d", "-x", "80", "-y", "24", "cat")
    try:
        if has_colors:
            _tmux("set", "-g", "window-style", "bg=#101010,fg=#eeeeee")
            environment = environment | {"COLORTERM": "truecolor"}
        variables = [f"{name}={value}" for name, value in environment.items()]
        _tmux("respawn-pane", "-k", "-c", PROJECT, "env", *variables, *command)
        os.environ["TMUX"] = _tmux("display-message", "-p", "#{socket_path},#{pid},0").strip()
        return list(_scenes(kind))
    finally:
        with suppress(subprocess.CalledProcessError):
            _tmux("kill-server")


def save(name, scenes):
    text = json.dumps(scenes, ensure_ascii=False, indent=1)
    (RECORDINGS / f"{name}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
