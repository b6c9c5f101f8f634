"""A stand-in for Claude Code that keeps no list, and works through plans in Markdown."""

import difflib
import json
import time

from taskpanel.text import timestamp
from taskpanel.vendors.claude.stand_in import StandIn
from taskpanel.vendors.claude.transcripts import transcripts_folder


class TickingAgent:
    def __init__(self, config, cwd, seconds_ago=0.0):
        self.cwd, self._seconds_ago, self._at, self._calls = cwd, seconds_ago, 0.0, 0
        cwd.mkdir(parents=True, exist_ok=True)
        self.stand_in = StandIn(config, 1, cwd, cwd.name, "main", time.time, seconds_ago)
        self._transcript = transcripts_folder(config, cwd) / f"{self.stand_in.session}.jsonl"
        self.stand_in.edit("a.py")

    def read(self, name):
        text = (self.cwd / name).read_text()
        self._call("Read", {"file_path": str(self.cwd / name)}, text, {"type": "text"})

    def run(self, command, output=""):
        self._call("Bash", {"command": command}, output, {"stdout": output, "stderr": ""})

    def tick(self, name, *starts):
        """Ticks the boxes whose text begins so, in one edit."""
        text = (self.cwd / name).read_text()
        for start in starts:
            text = text.replace(f"[ ] {start}", f"[x] {start}", 1)
        self.write(name, text)

    def write(self, name, text):
        path = self.cwd / name
        result = {"filePath": str(path), "content": text, "type": "create", "structuredPatch": []}
        if path.exists():
            old, new = path.read_text().splitlines(), text.splitlines()
            lines = list(difflib.unified_diff(old, new, n=len(old), lineterm=""))[3:]
            hunk = {"oldStart": 1, "oldLines": len(old), "newStart": 1, "newLines": len(new)}
            result |= {"type": "update", "structuredPatch": [hunk | {"lines": lines}]}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        self._call("Write", {"file_path": str(path), "content": text}, "Written", result)

    def _call(self, tool, given, output, result):
        self._calls += 1
        key = f"step-{self._calls}"
        call = {"type": "tool_use", "id": key, "name": tool, "input": given}
        answer = {"type": "tool_result", "tool_use_id": key, "content": output}
        self._append(type="assistant", message={"id": key, "content": [call]})
        self._append(type="user", message={"content": [answer]}, toolUseResult=result)

    def _append(self, **record):
        # Each record is later than the one before, also at a transcript's precision.
        self._at = max(self._at + 0.002, time.time() - self._seconds_ago)
        record |= {"timestamp": timestamp(self._at), "uuid": f"{record['type']}-{self._calls}"}
        record |= {"cwd": str(self.cwd), "sessionId": self.stand_in.session, "gitBranch": "main"}
        with self._transcript.open("a", encoding="utf-8") as file:
            print(json.dumps(record), file=file)
