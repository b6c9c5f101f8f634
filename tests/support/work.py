"""Makes work records from events, as for a session in the project /shop."""

import os
from pathlib import Path

from taskpanel.agents.events import TranscriptInfo
from taskpanel.tasks.source import ListRef
from taskpanel.work.maker import RecordMaker
from taskpanel.work.records import Checked

SHOP = Path(os.path.abspath("/shop"))
INFO = TranscriptInfo("claude", "s", ListRef("s", Path("/lists/s")), project=SHOP, cwd=SHOP)


def records_of(*events, own_checks=(), info=INFO):
    maker = RecordMaker(info, own_checks)
    return [record for event in events for record in maker.records(event)]


def checks_in(ran, own_checks=()):
    records = records_of(ran, own_checks=own_checks)
    return [each for each in records if isinstance(each, Checked) and each.result != "fixed"]
