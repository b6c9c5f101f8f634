import pytest

from taskpanel.history.archive import History
from tests.support.waiting import FakeClock


@pytest.fixture
def clock():
    """It stands after every moment that `look` is given."""
    return FakeClock(epoch=1000.0)


@pytest.fixture
def history(clock):
    return History(clock=clock)
