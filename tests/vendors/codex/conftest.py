import pytest

from tests.support.codex import NEW, CodexProcesses, Rollout, provider
from tests.support.waiting import FakeClock


@pytest.fixture
def codex(home, monkeypatch):
    monkeypatch.delenv("CODEX_HOME", raising=False)
    return provider(home / ".codex", FakeClock())


@pytest.fixture
def rollout(codex):
    return lambda *which, **options: Rollout(codex.home, *which, **options)


@pytest.fixture
def machine(codex, monkeypatch):
    return CodexProcesses(codex, monkeypatch)


@pytest.fixture
def begun(rollout):
    """A rollout whose first turn has just started."""
    return rollout(NEW, "plan").play("turn_context")
