"""Finds a ledger by its id, its team's name or the agent's settings."""

import os
import re
from pathlib import Path

from taskpanel.errors import NotFound
from taskpanel.ledger.format import folder_name
from taskpanel.system.files import entries, full_path
from taskpanel.system.git import checkout_of
from taskpanel.system.records import field, read_record
from taskpanel.tasks.source import ListRef

HOME_VARIABLE = "CLAUDE_CONFIG_DIR"
LIST_VARIABLE = "CLAUDE_CODE_TASK_LIST_ID"
TOOLS_VARIABLE = "CLAUDE_CODE_ENABLE_TODO_TOOLS"
USUAL_HOME = "~/.claude"

_GENERATED = re.compile("session-[0-9a-f]{8}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def config_folder(given: str | os.PathLike[str] | None = None) -> Path:
    return full_path(given or os.environ.get(HOME_VARIABLE) or USUAL_HOME)


def list_names(config: Path) -> list[str]:
    return sorted(name for name in entries(config / "tasks") if not name.startswith("."))


def ledger_ref(config: Path, list_id: str) -> ListRef:
    if not list_id:
        raise NotFound("the list's name is empty")
    name = folder_name(list_id)
    return ListRef(name, config / "tasks" / name)


def is_generated(name: str) -> bool:
    """Returns True if the agent generated this name from a session id."""
    return _GENERATED.fullmatch(name) is not None


def list_in_settings(config: Path, cwd: Path) -> str | None:
    """Returns the list id that Claude Code's settings files set for `cwd`, if any.

    That id overrides the one in the agent's environment.
    """
    # In a subfolder or a worktree, it reads only the local settings of the repository.
    local = (checkout_of(cwd).project, cwd)
    paths = [folder / ".claude" / "settings.local.json" for folder in dict.fromkeys(local)]
    for path in (*paths, cwd / ".claude" / "settings.json", config / "settings.json"):
        if os.path.exists(path) and (
            list_id := field(read_record(path).get("env"), LIST_VARIABLE, "")
        ):
            return list_id
    return None


def exact_ledger(config: Path, name: str) -> ListRef:
    """Returns a reference to the ledger with this id or team name, which need not exist yet."""
    ref = ledger_ref(config, name)
    if os.path.isdir(ref.path):
        # A disk that ignores letter case still reports events under the folder's own spelling.
        if not os.path.isdir(ref.path.with_name(ref.name.swapcase())):
            return ref
        alike = [each for each in list_names(config) if each.lower() == ref.name.lower()]
        return ledger_ref(config, alike[0]) if len(alike) == 1 else ref
    for folder in sorted(entries(config / "teams")):
        team = read_record(config / "teams" / folder / "config.json")
        if team and (name == team.get("name") or ref.name.lower() == folder):
            return ledger_ref(config, folder)
    return ref


def similar_names(ref: ListRef) -> tuple[str, ...]:
    """Returns the names of up to three other ledgers that the user may have meant by `ref`."""
    import difflib

    typed, config = ref.name.lower(), ref.path.parent.parent
    names = {each.lower(): each for each in list_names(config) if each != ref.name}
    containing = [each for each in names if typed in each]
    close = difflib.get_close_matches(typed, [each for each in names if not is_generated(each)])
    return tuple(names[each] for each in dict.fromkeys([*containing, *close]))[:3]
