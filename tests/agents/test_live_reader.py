"""A live transcript's new records are read once, and reach every fold."""

from math import inf

import pytest

from taskpanel.agents import registry
from taskpanel.agents.events import FileEdited
from taskpanel.agents.transcripts.live import LiveReader
from taskpanel.agents.transcripts.reading import Span
from taskpanel.clock import Clock
from taskpanel.vendors.claude.translator import ClaudeTranslator
from tests.support.conversations import Conversation


@pytest.fixture
def translated(monkeypatch):
    records, translate = [], ClaudeTranslator.translate
    monkeypatch.setattr(
        ClaudeTranslator, "translate", lambda self, r: records.append(r) or translate(self, r)
    )
    return records


@pytest.fixture
def talk(config, tmp_path):
    return Conversation(config, tmp_path, 100.0)


@pytest.fixture
def follow(config, talk):
    def follow(span, needs=1):
        vendor = registry.make_vendor("claude", config, Clock())
        return LiveReader(vendor, vendor.transcript_at(talk.path), span, needs)

    return follow


def edits(reader):
    events = (event for batch in reader.read() for event in batch.events)
    return [event.path[-4:-3] for event in events if isinstance(event, FileEdited)]


def test_each_fold_gets_each_record_once_and_it_is_translated_once(talk, follow, translated):
    readers = [follow(Span(tail=4096)), follow(Span(markers=(b"Write",))), follow(Span(), inf)]
    for name in "abcd":
        translated.clear()
        talk.writes(f"{name}.py", "x\n")
        assert list(map(edits, readers)) == [[name]] * 3
    assert len(translated) == 2


def test_a_fold_that_stops_asking_holds_little_and_misses_nothing(talk, follow):
    busy, lazy = follow(Span(), inf), follow(Span(markers=(b"Write",)))
    for reader in (busy, lazy) * 2:
        edits(reader)
    for number in range(300):
        talk.writes(f"{number % 10}.py", "x\n")
        edits(busy)
    assert len(lazy.unread) < 150
    assert "".join(edits(lazy)) == "0123456789" * 30
    talk.writes("z.py", "x\n")
    assert edits(lazy) == edits(busy) == ["z"]
