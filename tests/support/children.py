"""Python code in real child processes."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[2]

_PROGRAM = """
import json, sys
from pathlib import Path
from taskpanel.errors import *
from taskpanel.history.archive import History
from taskpanel.ledger.batch import reset_list
from taskpanel.ledger.writer import LedgerWriter
folder, number = Path(sys.argv[1]), int(sys.argv[2])
print("ready", flush=True)
input()
{code}
print(json.dumps(result))
"""


def run_together(code, folder, count=1):
    """Start `code` in `count` processes at one instant, and return each one's `result`.

    The code is given `folder`, its own `number`, and the names that are imported above.
    """
    command = [sys.executable, "-c", _PROGRAM.format(code=dedent(code)), str(folder)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with ExitStack() as stack:
        children = []
        for number in range(count):
            child = subprocess.Popen([*command, str(number)], cwd=ROOT, **pipes)
            children.append(stack.enter_context(child))
            stack.callback(child.kill)
        for child in children:
            assert child.stdout.readline().strip() == b"ready"
        for child in children:
            child.stdin.write(b"\n")
        return [json.loads(child.communicate(timeout=120)[0]) for child in children]
