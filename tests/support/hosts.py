"""Other machines for tests: scratch folders, reached through a stand-in ssh or docker."""

import json
import os
import shlex
import sys
import time
from pathlib import Path

from taskpanel.text import timestamp
from tests.support.terminal import TASKPANEL

_STAND_IN = Path(__file__).with_name("transport_stand_in.py")


def put_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def agent(name="a1", **fields):
    """An agent as a remote sends it."""
    return {"id": name, "kind": "claude", "state": "working", "project": "shop"} | fields


def message(*agents, ahead=0.0, **fields):
    """A line of the stream, from a host whose clock is `ahead` of ours."""
    head = {"format": 1, "at": timestamp(time.time() + ahead)}
    return json.dumps(head | {"agents": agents} | fields) + "\n"


class Hosts:
    def __init__(self, root, home):
        self.root, self._settings = root, home / ".config" / "taskpanel" / "config.toml"
        for program in ("ssh", "docker", "podman"):
            words = shlex.join([sys.executable, "-S", str(_STAND_IN), str(root), program])
            put_script(root / "bin" / program, f'exec {words} "$@"')
        self.path = os.pathsep.join([str(root / "bin"), str(Path(TASKPANEL).parent)])

    def add(self, name, transport="ssh", login=None, **settings):
        """Adds a host that runs the real taskpanel, and returns its home.

        `login` is shell code that runs before each command.
        """
        home = self.root / name
        home.mkdir()
        if login is not None:
            (home / "login").write_text(login)
        self.configure(name, **{transport: name}, **settings)
        return home

    def configure(self, name, **settings):
        self._settings.parent.mkdir(parents=True, exist_ok=True)
        with self._settings.open("a") as file:
            print(f"[remotes.{name}]", file=file)
            file.writelines(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())

    def add_scripted(self, name, first=""):
        """Adds a host that sends `first`, and then whatever is given to `send`."""
        home = self.add(name, login="tail -f -n +1 lines & cat >/dev/null; kill $!; exit")
        (home / "lines").write_text(first)
        return home

    def send(self, name, text):
        with (self.root / name / "lines").open("a") as file:
            file.write(text)

    @property
    def calls(self):
        log = self.root / "calls"
        return list(map(json.loads, log.read_text().splitlines())) if log.exists() else []

    def pids(self, name):
        """The pids of the last client and of its remote command, once there is one."""
        path = self.root / name / "pids"
        return list(map(int, path.read_text().split())) if path.exists() else []
