"""Where Claude Code keeps things. Light enough for shell completion to import."""

import os
import re
from pathlib import Path

from taskpanel.agents.model import ListRef
from taskpanel.errors import NotFound
from taskpanel.ledger.files import entries
from taskpanel.ledger.names import folder_name

HOME_VARIABLE = "CLAUDE_CONFIG_DIR"
LIST_VARIABLE = "CLAUDE_CODE_TASK_LIST_ID"
TOOLS_VARIABLE = "CLAUDE_CODE_ENABLE_TODO_TOOLS"
USUAL_HOME = "~/.claude"

_GENERATED = re.compile("session-[0-9a-f]{8}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def config_folder(given: str | os.PathLike[str] | None = None) -> Path:
    chosen = given or os.environ.get(HOME_VARIABLE) or USUAL_HOME
    return Path(os.path.abspath(os.path.expanduser(chosen)))


def list_names(config: Path) -> list[str]:
    return sorted(name for name in entries(config / "tasks") if not name.startswith("."))


def ledger_ref(config: Path, list_id: str) -> ListRef:
    if not list_id:
        raise NotFound("the list's name is empty")
    name = folder_name(list_id)
    return ListRef(name, config / "tasks" / name)


def is_generated(name: str) -> bool:
    """Whether the agent made this name up from a session id."""
    return _GENERATED.fullmatch(name) is not None
