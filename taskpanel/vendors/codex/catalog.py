"""Plans whose agent need not be running."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from taskpanel.agents.logs import GLANCE_BYTES, LogTail, first_bytes
from taskpanel.agents.model import KnownList
from taskpanel.errors import Unreadable
from taskpanel.system.files import modified_at
from taskpanel.system.git import checkout_of
from taskpanel.text import folded
from taskpanel.vendors.codex.plan import inherited
from taskpanel.vendors.codex.rollouts import (
    all_rollouts,
    find_rollout,
    header_if_any,
    ref_of,
    thread_id,
)
from taskpanel.vendors.codex.threads import has_plan_call
from taskpanel.vendors.codex.titles import Title

# Of the latest rollouts: how many are offered as lists, and searched for a project's.
OFFERED = 20
SEARCHED = 300
# Telling whether a rollout has a plan takes a search of its end.
_SEARCHED_FOR_PLAN = 5
_ID_START = re.compile("[0-9a-f][0-9a-f-]{3,}")
_CWD = re.compile(rb'"cwd": ?("(?:\\.|[^"\\])*")')


def describe(home: Path, path: Path) -> KnownList:
    ref, header = ref_of(path), header_if_any(path)
    return KnownList(
        ref,
        modified_at(path),
        agent_name=Title(home, ref.name).read(),
        project=checkout_of(header.cwd).project if header and header.cwd else None,
        branch=header.branch if header else None,
        is_generated=True,
    )


def recent(home: Path, count: int) -> Iterator[KnownList]:
    """The newest first."""
    return _with_plans(home, islice(all_rollouts(home), count))


def by_id(home: Path, start: str) -> Iterator[KnownList]:
    if not _ID_START.fullmatch(start := start.lower()):
        return
    whole = find_rollout(home, start)
    paths = [str(whole)] if whole else all_rollouts(home)
    found = [Path(p) for p in paths if start in p and (thread_id(p) or "").startswith(start)]
    for path in found:
        # Only one of many can be meant, and then the rest need no more than their ids.
        bare = KnownList(ref_of(path), modified_at(path), is_generated=True)
        yield describe(home, path) if len(found) == 1 else bare


def of_project(home: Path, name: str) -> Iterator[KnownList]:
    project_of = lru_cache(None)(lambda cwd: checkout_of(cwd).project)
    rollouts: dict[Path, list[str]] = {}
    for path in islice(all_rollouts(home), SEARCHED):
        if (cwd := _cwd_of(path)) and folded(project_of(cwd).name) == folded(name):
            rollouts.setdefault(project_of(cwd), []).append(path)
    for paths in rollouts.values():
        paths.sort(key=modified_at, reverse=True)
        yield from islice(_with_plans(home, paths[:_SEARCHED_FOR_PLAN]), 1)


def _cwd_of(path: str) -> Path | None:
    """It stands early in the first line, most of which is instructions."""
    with suppress(FileNotFoundError, Unreadable, ValueError):
        if (found := _CWD.search(first_bytes(Path(path), 1024))) and b"\\u0000" not in found[1]:
            return Path(json.loads(found[1]).encode().decode())
    header = header_if_any(Path(path))
    return header.cwd if header else None


def _with_plans(home: Path, paths: Iterable[str]) -> Iterator[KnownList]:
    for path in map(Path, paths):
        header = header_if_any(path)
        with suppress(FileNotFoundError, Unreadable):
            if not header or header.lead is not None:
                continue
            if LogTail(path).read(has_plan_call) or inherited(home, header, GLANCE_BYTES):
                yield describe(home, path)
