"""A real Claude Code's files at one moment, cut to the fields that we read, and put back."""

import json
import os
from pathlib import Path

from tests.support.agent_files import start_ticks

FOLDER = Path(__file__).parents[1] / "fixtures" / "claude"

_KEPT = """
    type subtype message id role content name input stop_reason tool_use_id text
    timestamp cwd gitBranch isSidechain isMeta entrypoint session_id customTitle
    isApiErrorMessage apiErrorStatus error toolUseResult task subject taskId success
    statusChange to command file_path questions question plan description
    pid sessionId startedAt procStart status statusUpdatedAt promptedAt waitingFor
    tmux leadSessionId leadProcess leadAgentId members agentId color isActive
    tmuxPaneId teamName agentName finished stoppedByUser requestShape agentType
    activeForm owner blocks blockedBy newTodos
""".split()  # noqa: SIM905
_READ = ("user", "assistant", "system", "custom-title")
_OPENINGS = ("[Request interrupted", "<command-", "<local-command-")


def _cut(value, key=""):
    if isinstance(value, dict):
        return {k: _cut(v, k) for k, v in value.items() if k in _KEPT}
    if isinstance(value, list):
        return [_cut(each) for each in value]
    if isinstance(value, str) and key in ("text", "content", "toolUseResult"):
        return next((each for each in _OPENINGS if value.startswith(each)), "-")
    return value


def capture(home, pid):
    config, files = home / ".claude", {}
    patterns = ("sessions/*.json", "teams/*/config.json", "tasks/*/*.json", "projects/**/*.json*")
    for path in (path for pattern in patterns for path in config.glob(pattern)):
        if path.suffix == ".jsonl":
            records = map(json.loads, path.read_bytes().splitlines())
            content = [_cut(record) for record in records if record["type"] in _READ]
        else:
            content = _cut(json.loads(path.read_bytes()))
        files[str(path.relative_to(config))] = [path.stat().st_mtime, content]
    text = json.dumps({"pid": pid, "files": files})
    return json.loads(text.replace(str(home), "$HOME").replace(_dashed(home), "$DASHED"))


def _dashed(path):
    return "".join(each if each.isalnum() else "-" for each in str(path))


def moments(name):
    lines = (FOLDER / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    return {moment["label"]: moment for moment in map(json.loads, lines)}


def replay(moment, home, pid):
    """Make the files as they were, with `pid` for the agent. Transcripts only grow."""
    config = home / ".claude"
    text = json.dumps(moment["files"]).replace("$HOME", home.as_posix())
    text = text.replace("$DASHED", _dashed(home))
    files = {config / name: each for name, each in json.loads(text).items()}
    for path in set(config.glob("*/**/*.json*")) - files.keys():
        path.unlink()
    for path, (written, content) in sorted(
        files.items(), key=lambda item: "sessions" in item[0].parts
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".jsonl":
            data = "".join(json.dumps(each, separators=(",", ":")) + "\n" for each in content)
            with path.open("a", newline="") as file:
                file.write(data[file.tell() :])
        else:
            process = content.get("leadProcess", content)
            if process.get("pid") == moment["pid"]:
                process["pid"] = pid
                process |= {"procStart": start_ticks(pid)} if "procStart" in process else {}
            path.write_text(json.dumps(content))
        os.utime(path, (written, written))
