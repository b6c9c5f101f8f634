"""The agent's config folder. Light enough for shell completion to import."""

import os
from pathlib import Path

from taskpanel.ledger.files import entries

LIST_VARIABLE = "CLAUDE_CODE_TASK_LIST_ID"


def config_folder(given: str | os.PathLike[str] | None = None) -> Path:
    chosen = given or os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"
    return Path(os.path.abspath(os.path.expanduser(chosen)))


def list_names(config: Path) -> list[str]:
    return sorted(name for name in entries(config / "tasks") if not name.startswith("."))
