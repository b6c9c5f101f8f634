"""Writes what a running agent would, for the demo. This process stands for the agent's."""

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
        """All that it does is dated `seconds_ago`."""
        self.cwd, self._config, self._number = cwd, config, number
        self._name, self._branch = name, branch
        self._now: Callable[[], float] = lambda: wall() - seconds_ago
        self.session = f"{number:08}-0000-4000-8000-{0:012}"
        self._transcript = transcripts_folder(config, cwd) / f"{self.session}.jsonl"
        self._started, self._replies = self._now() - 3600, 0
        self._status, self._since = "", 0.0
        self.list_folder = config / "tasks" / self.session

    def lead_team(self, team: str, colors: Mapping[str, str]) -> None:
        """As its first member."""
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

    def rest(self) -> None:
        self._reply([], "end_turn")
        self._stand("idle")

    def _call(self, tool: str, given: object) -> None:
        call = {"type": "tool_use", "id": f"call-{self._replies}", "name": tool, "input": given}
        self._reply([call], "tool_use")

    def _reply(self, blocks: list[object], stop_reason: str) -> None:
        self._replies += 1
        message = {"id": f"reply-{self._replies}", "content": blocks, "stop_reason": stop_reason}
        place = {"cwd": str(self.cwd), "gitBranch": self._branch, "sessionId": self.session}
        line = {"type": "assistant", "timestamp": timestamp(self._now()), "message": message}
        self._transcript.parent.mkdir(parents=True, exist_ok=True)
        with self._transcript.open("a", encoding="utf-8") as file:
            print(json.dumps(line | place), file=file)

    def _stand(self, status: str, waiting_for: str = "") -> None:
        if status != self._status:
            self._status, self._since = status, self._now()
        record = {
            "pid": os.getpid(),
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
