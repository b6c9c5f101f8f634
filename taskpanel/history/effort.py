"""Gives each reply and each edit to the tasks that its agent had in progress.

A subagent's work goes to its own task, or else to its lead's. A teammate's goes only to its own.
"""

import json
import sqlite3
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

from taskpanel.agents.events import Tokens
from taskpanel.history.model import Effort
from taskpanel.history.moments import Moment

_NEVER = float("inf")
_AT = itemgetter(1)


class _Stint(NamedTuple):
    task: str
    start: float
    end: float


class _Voice(NamedTuple):
    transcript: int
    session: str
    member: str | None
    is_subagent: bool


def efforts(
    db: sqlite3.Connection,
    run: int,
    timelines: Mapping[str, Sequence[Moment]],
    left: Mapping[str, float | None],
    is_plan: bool,
) -> dict[str, Effort]:
    """By task id. `left` says when each task went, if it has."""
    voices = _voices(db, run)
    # A fork goes on with the step that its original had started.
    leads = [v.transcript for v in voices.values() if is_plan and not v.is_subagent]
    own: dict[int, list[_Stint]] = defaultdict(list)
    for task, timeline in timelines.items():
        for transcript, start, end in _stints(timeline, left.get(task), voices):
            for each in leads if transcript in leads else [transcript]:
                own[each].append(_Stint(task, start, end))
    edits: dict[str, dict[str, Any]] = defaultdict(dict)
    replies: dict[str, dict[str, Tokens]] = defaultdict(dict)
    for voice in voices.values():
        led = [stint for lead in _leads(voice, voices) for stint in own.get(lead, ())]
        if not (stints := own.get(voice.transcript, [])) and not led:
            continue
        busy = [*stints, *_elsewhere(db, run, voice)] if led else []
        said, edited = _work(db, voice.transcript, [*stints, *led])
        for task, (key, _, *counts) in _shares(said, stints, led, busy):
            known, tokens = replies[task].get(key), Tokens(*counts)
            replies[task][key] = known if known and known.output >= tokens.output else tokens
        for task, (key, at, path) in _shares(edited, stints, led, busy):
            edits[task][key] = at, path
    claims: dict[str, int] = defaultdict(int)
    for keys in (*replies.values(), *edits.values()):
        for key in keys:
            claims[key] += 1
    return {
        task: Effort(
            tuple(dict.fromkeys(path for _, path in sorted(edits[task].values()))),
            replies[task],
            any(claims[key] > 1 for key in (*replies[task], *edits[task])),
        )
        for task in {*replies, *edits}
    }


def _voices(db: sqlite3.Connection, run: int) -> dict[int, _Voice]:
    """The transcripts of every conversation that had a hand in the run, and of its team."""
    columns = "SELECT id, session, member, is_subagent FROM transcripts"
    rows = db.execute(
        f"""{columns} WHERE session IN (
            SELECT t.session FROM events e JOIN transcripts t ON t.id = e.transcript
            WHERE e.run = :run
            UNION SELECT session FROM transcripts
            WHERE member != 'null' AND list = (SELECT key FROM runs WHERE id = :run)
        )""",
        {"run": run},
    )
    return {row[0]: _Voice(row[0], row[1], json.loads(row[2]), bool(row[3])) for row in rows}


def _stints(
    timeline: Sequence[Moment], left: float | None, voices: Mapping[int, _Voice]
) -> Iterator[tuple[int, float, float]]:
    """Whose work counts for the task, from when to when."""
    starter = None
    for each, following in pairwise([*timeline, None]):
        assert each
        if each.event.status != "in_progress":
            starter = None
            continue
        starter = starter or each.transcript
        owner = each.event.owner
        named = [voice.transcript for voice in voices.values() if owner and voice.member == owner]
        for transcript in named or ([starter] if starter else []):
            yield transcript, each.event.at, following.event.at if following else left or _NEVER


def _leads(voice: _Voice, voices: Mapping[int, _Voice]) -> list[int]:
    if voice.member or not voice.is_subagent:
        return []
    return [
        v.transcript for v in voices.values() if v.session == voice.session and not v.is_subagent
    ]


def _elsewhere(db: sqlite3.Connection, run: int, voice: _Voice) -> list[_Stint]:
    """The times at which a subagent worked through a plan of its own, which has that work."""
    rows = db.execute(
        "SELECT min(at) FILTER (WHERE status = 'in_progress'), max(at) FROM events"
        " WHERE transcript = ? AND run != ? GROUP BY run",
        (voice.transcript, run),
    )
    return [_Stint("", start, end) for start, end in rows if start is not None]


def _work(
    db: sqlite3.Connection, transcript: int, stints: Sequence[_Stint]
) -> tuple[list[Any], list[Any]]:
    """Its replies and its edits around these stints, each once and in the order of time."""
    rows = db.execute(
        "SELECT replies, edits FROM work WHERE transcript = ? AND last >= ? AND first <= ?",
        (transcript, min(each.start for each in stints), max(each.end for each in stints)),
    )
    replies: dict[str, list[Any]] = {}
    edits: list[Any] = []
    for said, edited in rows:
        edits += json.loads(edited)
        for reply in json.loads(said):
            key, at, _, output, *_ = reply
            if (known := replies.setdefault(key, reply)) is not reply:
                replies[key] = [
                    key,
                    min(at, known[1]),
                    *(reply if output > known[3] else known)[2:],
                ]
    return sorted(replies.values(), key=_AT), sorted(edits, key=_AT)


def _shares(
    items: list[Any], own: Sequence[_Stint], led: Sequence[_Stint], busy: Sequence[_Stint]
) -> Iterator[tuple[str, Any]]:
    def during(stint: _Stint) -> list[Any]:
        first, last = (bisect_right(items, at, key=_AT) for at in (stint.start, stint.end))
        return items[first:last]

    taken = {item[0] for stint in busy for item in during(stint)}
    yield from ((stint.task, item) for stint in own for item in during(stint))
    yield from ((s.task, item) for s in led for item in during(s) if item[0] not in taken)
