from pathlib import Path

from taskpanel.agents.lists.choice import Choice, FoundBy
from taskpanel.agents.model import Agent, KnownList
from taskpanel.layout.glyphs import UNICODE
from taskpanel.layout.line import plain
from taskpanel.layout.rows import Ages, RowContext, paint_rows
from taskpanel.layout.styles import OwnerColors
from taskpanel.tasks.reading import task_from
from taskpanel.tasks.source import Changes, ListRef, TaskReading
from taskpanel.tasks.table import TableBuilder
from tests.support.ledgers import record


def look(wall=120.0, state="working", glyphs=UNICODE):
    return RowContext(glyphs, Ages(wall), OwnerColors(), lambda _: state)


def agent(members=(), kind="claude", **fields):
    shop = Path("/shop")
    known = KnownList(ListRef("work", Path("/lists/work")), members=tuple(members))
    return Agent("one", kind, shop, shop, known, "session", **fields)


def choice_of(*agents):
    return Choice(agents[0].list, FoundBy.AGENT, agents)


def table_of(*found, later=()):
    """`found` were there at the first look. `later` were seen to happen, at time 0."""
    builder = TableBuilder()
    for records, witnessed in ((found, False), (later, True)):
        seen = [TaskReading(task_from(each), 0.0, 0.0) for each in records]
        builder.apply(Changes(seen), now=0.0, wall=0.0, witnessed=witnessed)
    return builder.table


def waiting(task_id, *blockers, status="pending"):
    return record(task_id, status, blockedBy=[str(each) for each in blockers])


def ids(rows):
    return [row.entry.task.id for row in rows.window(0, len(rows)) if row.entry]


def painted(rows, width, **options):
    lines = paint_rows(rows.window(0, len(rows)), width, look(**options), None)
    return [plain(line).rstrip() for line in lines]
