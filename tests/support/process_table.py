"""A process table that a test fills, for providers whose files name no process."""

from taskpanel.system.processes import Process


class ProcessTable:
    def __init__(self, monkeypatch, module):
        self.rows = []
        monkeypatch.setattr(module, "processes", self._wanted)

    def _wanted(self, is_wanted):
        return [row for row in self.rows if is_wanted(row.command)]

    def start(self, command, cwd, started, parent=1, has_terminal=True):
        # Past any real pid, so that nothing in /proc belongs to it.
        pid = max((row.pid for row in self.rows), default=2**23) + 1
        self.rows.append(Process(pid, parent, "", started, (*command.split(),), cwd, has_terminal))
        return self.rows[-1]

    def end(self, process):
        self.rows.remove(process)
