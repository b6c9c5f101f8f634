"""A passage in the form that is stored. Making it needs no database, so any process can."""

import json
from typing import NamedTuple

from taskpanel.agents.events import Batch, FileEdited, TokensUsed, TranscriptInfo
from taskpanel.clock import YEAR_9000
from taskpanel.history.changes import Told, is_usable


class Work(NamedTuple):
    """A row of the table of that name."""

    first: float
    last: float
    replies: str
    edits: str


class Digest(NamedTuple):
    info: TranscriptInfo
    told: list[Told]
    work: Work | None
    cursor: str
    consumed: int


def digest(passage: Batch, floor: float) -> Digest:
    """Leaves out what happened up to `floor`."""
    replies, edits, told, moments, work = [], [], [], [], None
    for entry in passage.events:
        if not floor < entry.at < YEAR_9000:
            continue
        if isinstance(entry, TokensUsed):
            replies.append((entry.id, entry.at, *entry.tokens))
            moments.append(entry.at)
        elif isinstance(entry, FileEdited):
            edits.append((entry.id, entry.at, entry.path))
            moments.append(entry.at)
        elif isinstance(entry, Told) and is_usable(entry):
            told.append(entry)
    if moments:
        work = Work(min(moments), max(moments), _compact(replies), _compact(edits))
    return Digest(passage.info, told, work, json.dumps(passage.cursor), passage.consumed)


def _compact(values: object) -> str:
    return json.dumps(values, separators=(",", ":"), check_circular=False)
