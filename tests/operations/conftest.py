import pytest

from taskpanel.agents.model import KnownList
from taskpanel.history.archive import History
from taskpanel.operations.edits.editor import ListEditor
from taskpanel.settings.model import Settings
from taskpanel.tasks.source import ListRef


@pytest.fixture
def ref(folder):
    return ListRef(folder.name, folder)


@pytest.fixture
def editor(ref):
    return ListEditor(KnownList(ref), Settings(), History())
