"""Task files as the agent writes them, made without the code under test."""

import json

from taskpanel.system.files import retried


def record(task_id, status="pending", **fields):
    base = {"id": str(task_id), "subject": f"Task {task_id}", "description": "", "status": status}
    return base | {"blocks": [], "blockedBy": []} | fields


def put(folder, task_id, status="pending", **fields):
    """Write a task by rename, making its folder if need be."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{task_id}.json"
    scratch = folder / f"{task_id}.json.tmp.1.0"
    scratch.write_text(json.dumps(record(task_id, status, **fields), indent=2))
    return retried(scratch.replace, path)


def on_disk(folder):
    """Each task file's record, by id."""
    return {path.stem: json.loads(path.read_bytes()) for path in folder.glob("*.json")}
