"""A process table that a test fills, in place of the system's."""

from taskpanel.agents.running import finder
from taskpanel.system import processes
from taskpanel.system.processes import Process


class ProcessTable:
    def __init__(self, monkeypatch):
        self.rows = []
        monkeypatch.setattr(processes, "_command_lines", self._command_lines)
        monkeypatch.setattr(processes, "_from_proc", self._describe)
        monkeypatch.setattr(processes, "_from_psutil", self._describe)
        monkeypatch.setattr(finder, "is_running", self._describe)

    def _command_lines(self):
        return {row.pid: row.command for row in self.rows}

    def _describe(self, pid, _command):
        return next((row for row in self.rows if row.pid == pid), None)

    def start(self, command, cwd, started, parent=1, has_terminal=True):
        # Past any real pid, so that nothing in /proc belongs to it.
        pid = max((row.pid for row in self.rows), default=2**23) + 1
        self.rows.append(Process(pid, parent, "", started, (*command.split(),), cwd, has_terminal))
        return self.rows[-1]

    def end(self, process):
        self.rows.remove(process)
