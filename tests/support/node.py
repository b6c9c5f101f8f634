"""A Node process that locks and writes as the agent does, with npm's proper-lockfile."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import require, unavailable

_FOLDER = Path(__file__).parents[1] / "node"


class Peer:
    def __init__(self, process):
        self.process = process

    def send(self, command, *arguments):
        print(json.dumps([command, *arguments], default=str), file=self.process.stdin, flush=True)

    def answer(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, command, *arguments):
        self.send(command, *arguments)
        return self.answer()


def _require_node():
    require("node")
    if not (_FOLDER / "node_modules" / "proper-lockfile").is_dir():
        unavailable("no proper-lockfile: run npm install --prefix tests/node --no-package-lock")


@contextmanager
def node_peer():
    _require_node()
    command = ["node", _FOLDER / "peer.js"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        try:
            peer = Peer(process)
            assert peer.answer() == "ready"
            yield peer
        finally:
            process.kill()
