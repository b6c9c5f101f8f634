"""What sessions tell history."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from taskpanel.agents.events import (
    AgentEvent,
    Batch,
    Cursor,
    FileEdited,
    PlanSet,
    Tokens,
    TokensUsed,
    Transcript,
    TranscriptInfo,
)
from taskpanel.errors import Unreadable
from taskpanel.system.records import field, tokens_field
from taskpanel.vendors.opencode.opening import open_store
from taskpanel.vendors.opencode.store import (
    Call,
    Record,
    Session,
    Store,
    known_list,
    plan_of,
    time_of,
)
from taskpanel.vendors.opencode.tool import KIND

# A connection is not held while the importer works, so that OpenCode can trim its WAL.
MESSAGES_IN_A_PASSAGE = 200

_SIZE_ESTIMATE = 2**18
_RECENT_SECONDS = 86_400
_DEEPEST_SUBAGENT = 16
_EDITORS = ("write", "edit", "multiedit", "apply_patch")


def transcripts(paths: list[Path], now: float) -> list[Transcript]:
    """A session that an upgrade copied into the database counts there."""
    found: dict[str, Transcript] = {}
    for path in paths:
        with suppress(Unreadable), open_store(path) as store:
            for key, at in store.update_times().items():
                if key not in found:
                    stamp = f"{at} {store.stamp(key) if now - at < _RECENT_SECONDS else ''}"
                    found[key] = Transcript(f"{KIND}:{key}", path, stamp, _SIZE_ESTIMATE, at)
    return list(found.values())


def passages(transcript: Transcript, cursor: Cursor | None) -> Iterator[Batch]:
    cursor, left = cursor or {}, transcript.size
    while left:
        try:
            with open_store(transcript.path) as store:
                session = store.session(transcript.key.removeprefix(f"{KIND}:"))
                passage = session and _next_passage(store, session, cursor, left)
        except Unreadable:
            return
        if not passage:
            return
        cursor, left = passage.cursor, left - passage.consumed
        yield passage


def _next_passage(store: Store, session: Session, cursor: Cursor, left: int) -> Batch:
    """The cursor has the last message that had ended, and what was told of those after it."""
    ids, after, told = store.message_ids(session.id), cursor.get("after"), cursor.get("told", [])
    # After an undo that message may be gone. Ids grow with time.
    unread = ids[ids.index(after) + 1 :] if after in ids else [n for n in ids if n > (after or "")]
    messages = [(key, store.message(session.id, key)) for key in unread[:MESSAGES_IN_A_PASSAGE]]
    is_last = len(messages) == len(unread)
    replies = [index for index, (_, each) in enumerate(messages) if each.get("role") != "user"]
    ended = len(messages)
    if is_last and replies and not time_of(messages[replies[-1]][1], "completed"):
        ended = replies[-1]
    parts = [list(_entries(store, session, key, message)) for key, message in messages]
    entries = [entry for part in parts for entry in part if entry.id not in told]
    cursor = {
        "after": messages[ended - 1][0] if ended else after,
        "told": [entry.id for part in parts[ended:] for entry in part],
    }
    consumed = left if is_last else left * len(messages) // len(unread)
    return Batch(_speaker(store, session), entries, cursor, consumed)


def _speaker(store: Store, session: Session) -> TranscriptInfo:
    lead = session
    for _ in range(_DEEPEST_SUBAGENT):
        lead = (store.session(lead.parent) if lead.parent else None) or lead
    known = known_list(store, lead)
    return TranscriptInfo(KIND, lead.id, known.ref, lead.title, known.project)


def _entries(store: Store, session: Session, key: str, message: Record) -> Iterator[AgentEvent]:
    """A fork copies messages under new ids, so entries are known by their times."""
    if message.get("role") != "assistant" or not (created := time_of(message, "created")):
        return
    if (completed := time_of(message, "completed")) and any(tokens := _tokens(message)):
        yield TokensUsed(f"{KIND}:{created}:{completed}:{sum(tokens)}", created, tokens)
    for call in store.calls(key):
        own_id = f"{KIND}:{call.started}:{call.id}"
        if call.ended and (plan := plan_of(call)) and not session.parent:
            yield PlanSet(own_id, plan.at, plan.steps)
        elif call.ended and call.status == "completed" and call.tool in _EDITORS:
            for index, path in enumerate(filter(None, _paths(call))):
                whole = os.path.join(session.directory or "", path)
                yield FileEdited(f"{own_id}:{index}", call.ended, whole)


def _paths(call: Call) -> list[str]:
    patched = field(call.metadata, "files", list[object]())
    paths = [field(each, "movePath", "") or field(each, "filePath", "") for each in patched]
    return paths or [field(call.input, "filePath", "")]


def _tokens(message: Record) -> Tokens:
    usage = field(message, "tokens", Record())
    tokens = Tokens(
        *(tokens_field(usage, key) for key in ("input", "output")),
        *(tokens_field(usage.get("cache"), key) for key in ("read", "write")),
    )
    # Some versions count reasoning within the output, and the total tells which.
    is_within = sum(tokens) == tokens_field(usage, "total")
    reasoning = 0 if is_within else tokens_field(usage, "reasoning")
    return tokens._replace(output=tokens.output + reasoning)
