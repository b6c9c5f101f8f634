"""Whatever stands in a rollout's fields, nothing raises."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taskpanel.errors import Unreadable
from tests.support.codex import NEW, OLD, CodexProcesses, Rollout, provider
from tests.support.waiting import FakeClock

RECORDINGS = [(NEW, name) for name in ("scripts", "plain-calls", "turns", "subagent", "fork")]
RECORDINGS += [(NEW, "work"), (NEW, "asking"), (OLD, "work")]
RECORDINGS += [(OLD, name) for name in ("plain-calls", "question", "fork")]
ODD = [None, True, -1, 10**30, 1.5, "", "\0", "\ud83d", "{", "9999-12-31T23:59:59Z", [], [[]], {}]


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


def check_any_rollout(recording, random):
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        codex, log = provider(Path(home), FakeClock()), Rollout(Path(home), *recording)
        source, machine = codex.open(log.ref), CodexProcesses(codex, patch)
        machine.run(log)
        for line in log.rest:
            if random.random() < 0.4:
                owner, key = random.choice(list(places(record := json.loads(line))))
                owner[key] = random.choice(ODD)
                line = json.dumps(record)[: random.choice([None, None, None, 150])] + "\n"
            log.write(line)
            source.read(source.names())
            assert len(codex.scan().agents) <= 1
        assert all(isinstance(task.subject, str) for task in source.tasks)
        assert len([*codex.lists(), *codex.lists_of_project("site"), *codex.findings()]) <= 3
        with suppress(Unreadable):
            batches = codex.events(*codex.transcripts(), None)
            assert sum(batch.consumed for batch in batches) == log.path.stat().st_size


ANY_ROLLOUT = st.sampled_from(RECORDINGS), st.randoms(use_true_random=True)
test_any_rollout = settings(max_examples=40)(given(*ANY_ROLLOUT)(check_any_rollout))
test_any_rollout_at_length = pytest.mark.soak(
    settings(max_examples=2000)(given(*ANY_ROLLOUT)(check_any_rollout))
)
