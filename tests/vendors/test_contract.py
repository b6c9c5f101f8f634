"""Holds every vendor's recording to one contract. `make agents` runs the real agents instead."""

import copy
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from taskpanel.agents import registry
from taskpanel.agents.lists.choice import Request
from taskpanel.settings.model import Settings
from taskpanel.store.feed import Timing
from taskpanel.store.follower import Follower
from taskpanel.store.store import Store
from tests.real_agents import contract, recording
from tests.real_agents.releases import RELEASES, STEPS
from tests.support.damage import assert_sound, damage
from tests.support.platforms import skip_on_windows
from tests.support.scratch import use_scratch_home
from tests.support.waiting import wait_until

NAMES = sorted(path.stem for path in recording.RECORDINGS.glob("*.json"))


def _log_of(name):
    return next((path for path, file in recording.load(name).items() if "lines" in file), None)


WITH_LOGS = list(filter(_log_of, NAMES))
# Claude Code keeps its tasks in a ledger, and not in its transcript.
WITH_PLANS = [name for name in WITH_LOGS if RELEASES[name].has_plan and name != "claude"]


@pytest.mark.parametrize("check", contract.CHECKS, ids=lambda check: check.__name__)
@pytest.mark.parametrize("name", NAMES)
def test_a_recording_keeps_the_contract(name, check, home):
    if check is contract.check_the_turn:
        skip_on_windows("folder without a drive, as the recordings name")
    recording.unpack(recording.load(name), home)
    check(RELEASES[name])


@pytest.mark.parametrize("name", WITH_LOGS)
def test_a_reading_from_any_cursor_misses_no_event(name, home):
    kind, log = RELEASES[name].kind, home / _log_of(name)
    recording.unpack(recording.load(name), home)
    whole = [event for batch in recording.batches_of(kind) for event in batch.events]
    data, found, cursor = log.read_bytes(), [], None
    # The step is prime, so the file is cut in the middle of lines of every kind.
    for length in [*range(data.index(b"\n") + 1, len(data), 97), len(data)]:
        log.write_bytes(data[:length])
        provider = recording.provider_of(kind)
        for transcript in provider.transcripts():
            for batch in provider.events(transcript, cursor):
                found += batch.events
                cursor = batch.cursor
    assert "marked" not in str(cursor)
    assert [event for event in whole if event not in found] == []
    assert {(type(e), e.id) for e in found} == {(type(e), e.id) for e in whole}


@pytest.mark.parametrize("name", WITH_LOGS)
def test_a_byte_order_mark_and_crlf_change_nothing(name, home):
    kind, log = RELEASES[name].kind, home / _log_of(name)
    recording.unpack(recording.load(name), home)
    clean = [batch.events for batch in recording.batches_of(kind)]
    log.write_bytes(b"\xef\xbb\xbf" + log.read_bytes().replace(b"\n", b"\r\n"))
    assert [batch.events for batch in recording.batches_of(kind)] == clean


@pytest.mark.parametrize("name", WITH_LOGS)
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_fields_of_any_type_do_no_harm(name, data, monkeypatch):
    files = copy.deepcopy(recording.load(name))
    damage(data, files[_log_of(name)]["lines"])
    with tempfile.TemporaryDirectory() as home:
        use_scratch_home(monkeypatch, Path(home))
        recording.unpack(files, Path(home))
        assert_sound(recording.provider_of(RELEASES[name].kind))


def test_every_vendor_has_a_release_to_check():
    assert {release.kind for release in RELEASES.values()} == set(registry.TOOLS)


@pytest.mark.parametrize("name", WITH_PLANS)
def test_a_transcript_that_stays_open_is_followed_without_the_poll(name, home):
    log = home / _log_of(name)
    recording.unpack(recording.load(name), home)
    (known,) = recording.provider_of(RELEASES[name].kind).lists()
    first, _, rest = log.read_bytes().partition(b"\n")
    store = Store(timing=Timing(poll=3600.0, watch_after=None))
    follower = Follower(store, Request(home, home, ref=known.ref), Settings())
    with log.open("wb", buffering=0) as file:
        file.write(first + b"\n")
        follower.start()
        try:
            wait_until(lambda: follower.view.snapshot.loaded)
            file.write(rest)
            wait_until(lambda: follower.view.snapshot.table.done == 1)
        finally:
            follower.stop()
    assert [task.subject for task in follower.view.snapshot.tasks] == list(STEPS)
