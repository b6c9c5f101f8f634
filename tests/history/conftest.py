import pytest

from taskpanel.history.archive import History
from taskpanel.history.importing import catch_up
from taskpanel.settings.model import Settings
from tests.support.conversations import Conversation
from tests.support.observations import story
from tests.support.waiting import FakeClock


@pytest.fixture
def clock():
    """It stands after every moment that `look` is given."""
    return FakeClock(epoch=1000.0)


@pytest.fixture
def history(clock):
    return History(clock=clock)


@pytest.fixture
def shop(tmp_path):
    """A project's folder."""
    (tmp_path / "shop" / ".git").mkdir(parents=True)
    return tmp_path / "shop"


@pytest.fixture
def talk(config, shop):
    return Conversation(config, shop, 100.0)


@pytest.fixture
def caught_up(history):
    """Imports what is new, and gives each run's outcome and subjects."""

    def caught_up():
        assert catch_up(history, Settings())
        return story(history)

    return caught_up
