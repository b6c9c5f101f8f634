"""A scratch home with one list in it, and the commands that are run on that list."""

import os
import sys
import time
from pathlib import Path

from tests.support.ledgers import put
from tests.support.terminal import TASKPANEL, Terminal

LIST = "bench"
PANE = (100, 40)
PANEL = [TASKPANEL, LIST]
FLOOR = [sys.executable, str(Path(__file__).with_name("empty_app.py"))]
_DESCRIPTION = "Keep the old route working for existing clients, and cover expiry in the tests."


class Stage:
    """Of `size` tasks, the first `running` are in progress and the last third are completed.

    Every fourth is blocked by the one before.
    """

    def __init__(self, scratch: Path, size: int, running: int) -> None:
        self.size, self.running = size, running
        self.home = scratch / f"{size}-{running}"
        self.folder = self.home / ".claude" / "tasks" / LIST
        for number in range(1, size + 1):
            self.write(number, f"Check the tokens on route {number}")
        os.sync()

    def write(self, number: int, text: str) -> float:
        """Replace a task by rename, as the agent does. Returns when the write began."""
        status = "completed" if number > self.size * 2 // 3 else "pending"
        began = time.monotonic()
        put(
            self.folder,
            number,
            "in_progress" if number <= self.running else status,
            subject=text,
            activeForm=text,
            description=_DESCRIPTION,
            blocks=[str(number + 1)] if number % 4 == 3 else [],
            blockedBy=[str(number - 1)] if number % 4 == 0 else [],
        )
        return began

    def run(self, command: list[str]) -> Terminal:
        environment = scratch_environment(self.home) | {"CLAUDE_CODE_TASK_LIST_ID": LIST}
        return Terminal(command, PANE, cwd=self.home, env=environment)


def scratch_environment(home: Path) -> dict[str, str]:
    return {
        "HOME": os.fspath(home),
        "XDG_STATE_HOME": os.fspath(home / "state"),
        "CLAUDE_CONFIG_DIR": os.fspath(home / ".claude"),
        # An installed package has its bytecode, so a checkout must be let to write its own.
        "PYTHONDONTWRITEBYTECODE": "",
    }
