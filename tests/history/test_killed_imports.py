import sys
from pathlib import Path

import pytest

from taskpanel.history.archive import History
from taskpanel.history.importing import catch_up
from taskpanel.settings.model import Settings
from tests.support.archives import origin
from tests.support.children import run_together
from tests.support.observations import everything, look, story, written

CODE = """
    from taskpanel.history import archive, importing
    from taskpanel.settings.model import Settings
    from tests.support import killing
    import msgspec, taskpanel.vendors.claude.vendor
    importing._FACTS_AT_ONCE = 1
    archive._TRANSACTION_SECONDS = archive._PAUSE_SECONDS = 0
    killing.WRITES["import"] = lambda _, history: importing.catch_up(history, Settings())
    result = killing.kill_at_every_step("import", folder)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_an_import_killed_at_any_step_leaves_history_whole(talk, tmp_path):
    talk.create(1).work(1, 3, "a.py").wait(9).create(2)
    place = tmp_path / "kills" / "place"
    own = origin(talk.config / "tasks" / talk.session)
    History(place / "history.sqlite3").record(own, [look(100.04, written(100.025, 1))])
    [copies] = run_together(CODE, place)
    *killed, whole = (History(Path(copy) / "history.sqlite3") for copy in copies)
    done = ("completed", ["Task 1"])
    states = [[("open", ["Task 1"])], [done, ("open", ["Task 2"])]]
    assert {states.index(story(each)) for each in killed} == {0, 1}
    for history in killed:
        assert catch_up(history, Settings())
        assert everything(history) == everything(whole)
