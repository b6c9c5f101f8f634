"""Sessions, teams and transcripts as the agent writes them, made without the code under test."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from tests.support.platforms import IS_WINDOWS


def session_id(digit):
    return "-".join(str(digit) * size for size in (8, 4, 4, 4, 12))


def start_ticks(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.read_text().rpartition(")")[2].split()[19] if stat.exists() else "1"


@contextmanager
def processes():
    """A function that starts a process to stand for an agent. Each ends with the block."""
    started = []

    def spawn():
        command = [sys.executable, "-S", "-c", "import sys; sys.stdin.read()"]
        started.append(subprocess.Popen(command, stdin=subprocess.PIPE))
        return started[-1]

    try:
        yield spawn
    finally:
        for process in started:
            process.communicate()


def _dump(path, record):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(record))
    return path


def put_session(config, session, cwd, pid=None, *, old=False, **fields):
    """An agent that started a minute ago. `old` is the shape of 2.1.87, else that of 2.1.358."""
    pid = pid or os.getpid()
    # Tests end an agent by giving it a wrong start, which only /proc can tell.
    if IS_WINDOWS and fields.get("procStart") == "1":
        pid = 2**22
    record = {"pid": pid, "sessionId": session, "cwd": str(cwd)}
    record["startedAt"] = int((time.time() - 60) * 1000)
    if not old:
        record |= {"procStart": start_ticks(pid), "status": "idle"}
    return _dump(config / "sessions" / f"{pid}.json", record | fields)


def put_team(config, folder, lead_session, members=(), **fields):
    record = {"name": folder, "leadSessionId": lead_session, "members": list(members)}
    return _dump(config / "teams" / folder / "config.json", record | fields)


def transcript_path(config, cwd, session):
    return config / "projects" / re.sub("[^A-Za-z0-9]", "-", str(cwd)) / f"{session}.jsonl"


def todo(content, status="pending"):
    return {"content": content, "status": status, "activeForm": f"Doing {content}"}


def line(**record):
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"


def todo_line(*todos, **fields):
    return line(type="user", toolUseResult={"oldTodos": [], "newTodos": list(todos)}, **fields)


def append(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(data)
    return path


def pad(path, megabytes):
    """Lengthen a transcript with a hole, which takes no room and holds no todos."""
    append(path, b"")
    os.truncate(path, path.stat().st_size + megabytes * 2**20)
    return append(path, b"\n")


def age(seconds, *paths):
    for path in paths:
        os.utime(path, (time.time() - seconds,) * 2)


def iso(seconds_ago=0):
    return datetime.fromtimestamp(time.time() - seconds_ago, UTC).isoformat()


def prompt_line(text="go", ago=0, **fields):
    return line(
        type="user", message={"role": "user", "content": text}, timestamp=iso(ago), **fields
    )


def reply_line(*calls, reply="m1", ago=0, **fields):
    """Each call is its id, its tool and its input. With none, the reply ends the turn."""
    blocks = [{"type": "tool_use", "id": key, "name": tool, "input": i} for key, tool, i in calls]
    message = {"id": reply, "role": "assistant", "content": blocks}
    message["stop_reason"] = "tool_use" if calls else "end_turn"
    return line(message=message, type="assistant", timestamp=iso(ago), **fields)


def result_line(call="c1", result=None, text="", ago=0, **fields):
    block = {"tool_use_id": call, "type": "tool_result", "content": text}
    message = {"role": "user", "content": [block]}
    return line(type="user", message=message, timestamp=iso(ago), toolUseResult=result, **fields)


def created_line(task_id, subject=None, **fields):
    task = {"id": str(task_id), "subject": subject or f"Task {task_id}"}
    return result_line(f"create-{task_id}", {"task": task}, **fields)


def put_repository(path, branch="main", worktree=None):
    append(path / ".git" / "HEAD", f"ref: refs/heads/{branch}\n".encode())
    if worktree:
        own = path / ".git" / "worktrees" / worktree.name
        append(own / "HEAD", f"ref: refs/heads/{worktree.name}\n".encode())
        append(worktree / ".git", f"gitdir: {own}\n".encode())
    return path
