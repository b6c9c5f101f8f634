"""A running Claude Code whose calls really change a project, and are recorded as they happen."""

import difflib
import json
import subprocess
import time

from taskpanel.vendors.claude.stand_in import StandIn

# Calls of a real agent are at least this far apart, since the model must answer in between.
PAUSE = 0.03
GIT = "git -c user.name=Test -c user.email=test@example.com"


class WorkingAgent(StandIn):
    def __init__(self, config, cwd, number=1):
        super().__init__(config, number, cwd, f"agent-{number}", "main", time.time)
        self.prompt("Go")

    def begins(self, command):
        time.sleep(PAUSE)
        self._call("Bash", {"command": command})
        self._stand("busy")
        return self

    def ends(self, output="", status=0):
        self._result({"stdout": output}, f"Exit code {status}\n{output}" if status else "")
        time.sleep(PAUSE)
        return self

    def shell(self, command, shown=None, env=None):
        """Runs the command, and records it as `shown`."""
        self.begins(shown or command)
        done = subprocess.run(
            ["sh", "-c", command],
            cwd=self.cwd,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        self.status = done.returncode
        return self.ends(done.stdout, done.returncode)

    def script(self, command):
        """Runs a script that does what `command` does, and names no file."""
        return self.shell(command, "python fix.py")

    def green(self, also="true"):
        return self.shell(f"{also}; echo 10 passed in 0.12s", "pytest")

    def red(self):
        return self.shell("echo 2 failed, 8 passed in 0.12s; exit 1", "pytest")

    def mcp(self, tool, given, write):
        time.sleep(PAUSE)
        self._call(tool, given)
        write()
        self._result([{"type": "text", "text": "Done"}])
        time.sleep(PAUSE)
        return self

    def writes(self, name, text):
        """Writes a file with the edit tool."""
        path = self.cwd / name
        time.sleep(PAUSE)
        self.edit(name)
        old = path.read_text("utf-8").splitlines() if path.exists() else []
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
        lines = list(difflib.unified_diff(old, text.splitlines(), n=999, lineterm=""))[3:]
        hunk = {"oldStart": 1, "oldLines": len(old), "newStart": 1, "newLines": text.count("\n")}
        self._result({"filePath": str(path), "structuredPatch": [hunk | {"lines": lines}]})
        time.sleep(PAUSE)
        return self

    def exits(self):
        self.rest()
        for path in (self._config / "sessions").glob("*.json"):
            if json.loads(path.read_text("utf-8"))["sessionId"] == self.session:
                path.unlink()
