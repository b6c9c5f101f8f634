"""The ledger that a person names: by its id, its team, the variable or the agent's settings."""

import os
from pathlib import Path

from taskpanel.agents.claude.home import LIST_VARIABLE, is_generated, ledger_ref, list_names
from taskpanel.agents.claude.teams import read_teams
from taskpanel.agents.model import ListRef
from taskpanel.agents.records import field, read_record


def list_in_settings(config: Path, *folders: Path) -> str | None:
    """The id that an agent started in one of `folders` takes, whatever its environment says."""
    names = ("settings.local.json", "settings.json")
    local = [folder / ".claude" / name for folder in folders for name in names]
    for path in (*local, config / "settings.json"):
        if os.path.exists(path) and (
            list_id := field(read_record(path).get("env"), LIST_VARIABLE, "")
        ):
            return list_id
    return None


def exact_ledger(config: Path, name: str) -> ListRef:
    """The ledger that has this id or team name, whether or not it exists yet."""
    ref = ledger_ref(config, name)
    if os.path.isdir(ref.path):
        # A disk that ignores letter case still reports events under the folder's own spelling.
        if not os.path.isdir(ref.path.with_name(ref.name.swapcase())):
            return ref
        alike = [each for each in list_names(config) if each.lower() == ref.name.lower()]
        return ledger_ref(config, alike[0]) if len(alike) == 1 else ref
    for team in read_teams(config):
        if name == team.name or ref.name.lower() == team.folder:
            return ledger_ref(config, team.folder)
    return ref


def similar_names(ref: ListRef) -> tuple[str, ...]:
    """Of the ledgers beside this one."""
    import difflib

    typed, config = ref.name.lower(), ref.path.parent.parent
    names = {each.lower(): each for each in list_names(config) if each != ref.name}
    containing = [each for each in names if typed in each]
    close = difflib.get_close_matches(typed, [each for each in names if not is_generated(each)])
    return tuple(names[each] for each in dict.fromkeys([*containing, *close]))[:3]
