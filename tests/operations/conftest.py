import pytest

from taskpanel.agents.model import KnownList, ListRef
from taskpanel.history.archive import History
from taskpanel.operations.editor import ListEditor
from taskpanel.settings.model import Settings


@pytest.fixture
def ref(folder):
    return ListRef(folder.name, folder)


@pytest.fixture
def editor(ref):
    return ListEditor(KnownList(ref), Settings(), History())
