import pytest

from taskpanel.ledger import lock
from taskpanel.ledger.writer import LedgerWriter


@pytest.fixture
def writer(folder):
    return LedgerWriter(folder)


@pytest.fixture
def impatient(monkeypatch):
    """Writers give up on a busy lock at once."""
    monkeypatch.setattr(lock, "WAIT_SECONDS", 0)
