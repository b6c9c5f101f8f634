"""Writes the files of a running agent for the demo, with our own process as the agent's."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from taskpanel.text import timestamp
from taskpanel.vendors.claude.transcripts import transcripts_folder


class StandIn:
    def __init__(
        self,
        config: Path,
        number: int,
        cwd: Path,
        name: str,
        branch: str,
        wall: Callable[[], float],
        seconds_ago: float = 0.0,
    ) -> None:
        """Sets up a pretend agent whose records are dated `seconds_ago` in the past."""
        self.cwd, self._config, self._number = cwd, config, number
        self._name, self._branch = name, branch
        self._wall, self._seconds_ago, self._last_at = wall, seconds_ago, 0.0
        self.pid = os.getpid()
        self.session = f"{number:08}-0000-4000-8000-{0:012}"
        self._transcript = transcripts_folder(config, cwd) / f"{self.session}.jsonl"
        self._started, self._replies = self._now() - 3600, 0
        self._status, self._since = "", 0.0
        self.list_folder = config / "tasks" / self.session

    def lead_team(self, team: str, colors: Mapping[str, str]) -> None:
        """Writes a team that this agent leads. `colors` has each member's colour, lead first."""
        members = [{"name": name, "agentId": name, "color": each} for name, each in colors.items()]
        lead = {"leadSessionId": self.session, "leadAgentId": next(iter(colors))}
        _replace(self._config / "teams" / team / "config.json", {"members": members, **lead})

    def edit(self, path: str) -> None:
        self._call("Edit", {"file_path": str(self.cwd / path)})
        self._stand("busy")

    def ask_to_run(self, command: str) -> None:
        self._call("Bash", {"command": command})
        self._stand("waiting", "permission prompt")

    def ask_question(self, question: str) -> None:
        self._call("AskUserQuestion", {"questions": [{"question": question}]})
        self._stand("waiting", "input needed")

    def prompt(self, text: str) -> None:
        self._append({"type": "user", "message": {"role": "user", "content": text}})
        self._stand("busy")

    def change(self, path: str, old: str, new: str) -> None:
        """Records an edit of a file's first lines, or with no `old`, a new file. It edits none."""
        removed, added = old.splitlines(), new.splitlines()
        hunk = {"oldStart": 1, "oldLines": len(removed), "newStart": 1, "newLines": len(added)}
        lines = [*(f"-{line}" for line in removed), *(f"+{line}" for line in added)]
        patch = {"structuredPatch": [{**hunk, "lines": lines}]}
        self.edit(path)
        self._result(patch if old else {"type": "create", "content": f"{new}\n"})

    def run(self, command: str, output: str, exit_code: int = 0) -> None:
        self._call("Bash", {"command": command})
        self._result({"stdout": output}, f"Exit code {exit_code}\n{output}" if exit_code else "")

    def set_status(self, task_id: str, status: str) -> None:
        """Records a task's new status in the transcript, without changing the task's file."""
        self._call("TaskUpdate", {"taskId": task_id, "status": status})
        self._result({"success": True, "taskId": task_id, "updatedFields": ["status"]})

    def rest(self, message: str = "") -> None:
        self._reply([{"type": "text", "text": message}] if message else [], "end_turn")
        self._stand("idle")

    def spend(self, seconds: float) -> None:
        """Advances the pretend agent's clock, so that later records are dated this much later."""
        self._seconds_ago -= seconds

    def _now(self) -> float:
        """Returns the time for the next record. No two are equal, as with a real agent."""
        self._last_at = max(self._wall() - self._seconds_ago, self._last_at + 0.002)
        return self._last_at

    def _result(self, details: object, error: str = "") -> None:
        block = {"type": "tool_result", "tool_use_id": f"call-{self._replies - 1}"}
        message = {"content": [{**block, "content": error, "is_error": bool(error)}]}
        self._append({"type": "user", "message": message, "toolUseResult": details})

    def _call(self, tool: str, given: object) -> None:
        call = {"type": "tool_use", "id": f"call-{self._replies}", "name": tool, "input": given}
        self._reply([call], "tool_use")

    def _reply(self, blocks: list[object], stop_reason: str) -> None:
        self._replies += 1
        message = {"id": f"reply-{self._replies}", "content": blocks, "stop_reason": stop_reason}
        self._append({"type": "assistant", "message": message})

    def _append(self, record: dict[str, object]) -> None:
        place = {"cwd": str(self.cwd), "gitBranch": self._branch, "sessionId": self.session}
        line = record | {"timestamp": timestamp(self._now())}
        self._transcript.parent.mkdir(parents=True, exist_ok=True)
        with self._transcript.open("a", encoding="utf-8") as file:
            print(json.dumps(line | place), file=file)

    def _stand(self, status: str, waiting_for: str = "") -> None:
        if status != self._status:
            self._status, self._since = status, self._now()
        record = {
            "pid": self.pid,
            "sessionId": self.session,
            "cwd": str(self.cwd),
            "name": self._name,
            "startedAt": int(self._started * 1000),
            "status": status,
            "statusUpdatedAt": int(self._since * 1000),
            "waitingFor": waiting_for,
        }
        _replace(self._config / "sessions" / f"{self._number}.json", record)


def _replace(path: Path, record: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_suffix(".new")
    scratch.write_text(json.dumps(record), encoding="utf-8")
    scratch.replace(path)
