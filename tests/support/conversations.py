"""Claude Code's transcripts, laid out as it lays them out, made without the code under test."""

import itertools
import json
from datetime import UTC, datetime

from tests.support.agent_files import append, session_id, todo, transcript_path

_numbers = itertools.count(1)


def stamp(at):
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


class Conversation:
    """Each call is one reply of 10 input and 100 output tokens, and then its result."""

    def __init__(self, config, cwd, at, session=None, *, path=None, **fields):
        self.config, self.cwd, self.at, self.session = config, cwd, at, session or session_id(1)
        self.path = path or transcript_path(config, cwd, self.session)
        self.branch, self.fields = "main", fields
        self.lines, self.last_id = [], session_id(0)
        self.is_held = False
        self._user("private prompt")

    def subagent(self, key, **meta):
        path = self.path.with_suffix("") / "subagents" / f"agent-{key}.jsonl"
        append(path.with_suffix(".meta.json"), json.dumps({"description": "Job"} | meta).encode())
        return Conversation(
            self.config, self.cwd, self.at, self.session, path=path, isSidechain=True
        )

    def fork(self, session):
        fork = Conversation(self.config, self.cwd, self.at, session)
        opening = {"type": "queue-operation", "timestamp": stamp(self.at)}
        repeated = self.path.read_bytes().replace(self.session.encode(), session.encode())
        fork.path.write_bytes(json.dumps(opening).encode() + b"\n" + repeated)
        return fork

    def wait(self, seconds):
        self.at += seconds
        return self

    def write(self, record):
        self.lines.append(json.dumps(record, separators=(",", ":")).encode() + b"\n")
        if not self.is_held:
            self.flush()

    def flush(self):
        append(self.path, b"".join(self.lines))
        self.lines = []

    def reply(self, block=None, key=None, output=100, model="claude"):
        key = key or f"msg_{next(_numbers):024}"
        usage = {"input_tokens": 10, "cache_creation_input_tokens": 3}
        usage |= {"cache_read_input_tokens": 2000, "output_tokens": output}
        usage |= {"server_tool_use": {"web_search_requests": 0}, "service_tier": "standard"}
        message = {"id": key, "type": "message", "role": "assistant"}
        message["content"] = [block or {"type": "text", "text": "private reply"}]
        message |= {"model": model, "stop_reason": "tool_use", "usage": usage}
        self._message({"message": message, "type": "assistant"})
        return key

    def call(self, name, given, result, text="private output", key=None):
        """With a `result` that is text, the call fails."""
        call = f"toolu_{next(_numbers):024}"
        self.reply({"type": "tool_use", "id": call, "name": name, "input": given}, key)
        block = {"tool_use_id": call, "type": "tool_result", "content": text}
        self._user(
            [block | {"is_error": True} if isinstance(result, str) else block], toolUseResult=result
        )
        return self

    def create(self, task_id, subject=None, **given):
        task = {"id": str(task_id), "subject": subject or f"Task {task_id}"}
        text = f"Task #{task_id} created successfully: {task['subject']}"
        return self.call("TaskCreate", {"subject": task["subject"]} | given, {"task": task}, text)

    def update(self, task_id, status=None, *, also=(), **given):
        given |= {"status": status} if status else {}
        updated = [{"addBlockedBy": "blockedBy"}.get(key, key) for key in (*given, *also)]
        result = {"success": True, "taskId": str(task_id), "updatedFields": updated}
        result |= {"statusChange": {"from": "pending", "to": status}} if status else {}
        text = f"Updated task #{task_id} {', '.join(updated)}"
        return self.call("TaskUpdate", {"taskId": str(task_id)} | given, result, text)

    def listing(self, *tasks):
        keys = ("id", "subject", "status")
        return self.call(
            "TaskList", {}, {"tasks": [dict(zip(keys, t, strict=True)) for t in tasks]}
        )

    def todos(self, *steps):
        todos = [todo(*each) for each in steps]
        return self.call("TodoWrite", {"todos": todos}, {"newTodos": todos}, "Todos have changed")

    def edit(self, name, text="private file"):
        path = str(self.cwd / name)
        return self.call(
            "Write", {"file_path": path, "content": text}, {"filePath": path, "content": text}
        )

    def writes(self, name, text):
        """Creates a file, with the result that tells its lines."""
        path = str(self.cwd / name)
        result = {"type": "create", "filePath": path, "content": text, "structuredPatch": []}
        return self.call("Write", {"file_path": path, "content": text}, result)

    def runs(self, command, output, has_failed=False):
        if has_failed:
            return self.call("Bash", {"command": command}, "Error", f"Exit code 1\n{output}")
        return self.call("Bash", {"command": command}, {"stdout": output, "stderr": ""}, output)

    def ends_turn(self, text="private reply"):
        message = {"id": f"msg_{next(_numbers):024}", "role": "assistant", "model": "claude"}
        message |= {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}
        self._message({"message": message, "type": "assistant"})
        return self

    def prompts(self, text="private prompt"):
        self._user(text)
        return self

    def work(self, task_id, seconds, *files):
        """Starts a task, edits, and completes it `seconds` later."""
        began = self.update(task_id, "in_progress").at
        for name in files:
            self.edit(name)
        self.at = began + seconds - 0.02
        return self.update(task_id, "completed")

    def _user(self, content, **more):
        self._message({"type": "user", "message": {"role": "user", "content": content}}, **more)

    def _message(self, body, **more):
        self.at = round(self.at + 0.01, 3)
        head = {"parentUuid": self.last_id, "isSidechain": False} | self.fields
        self.last_id = f"{next(_numbers):036}"
        tail = {"uuid": self.last_id, "timestamp": stamp(self.at)} | more
        tail |= {"userType": "external", "cwd": str(self.cwd), "sessionId": self.session}
        self.write(head | body | tail | {"version": "2.1.358", "gitBranch": self.branch})
