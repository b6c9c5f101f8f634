"""Draws the lines under the header that say that the agent is waiting, idle or stopped."""

from taskpanel.agents.lists.choice import Choice
from taskpanel.agents.model import Agent
from taskpanel.layout.chrome import Notice, notice_lines
from taskpanel.layout.context import RowContext
from taskpanel.layout.line import Line, clipped, gap, span
from taskpanel.layout.styles import FAINT, LOUD, WARNING
from taskpanel.tasks.table import TaskTable
from taskpanel.text import counted

SHELL_RUNS = "a shell still runs"
IN_DIALOG = "in a dialog"


def state_lines(
    choice: Choice, table: TaskTable, width: int, height: int, context: RowContext
) -> list[Line]:
    """Draw the notice that the agent waits, is idle, has failed or is suspended, if it is so."""
    agent, glyphs = choice.agent, context.glyphs
    if agent is None or height < 2:
        return []
    if agent.state not in ("waiting", "idle") and not agent.is_suspended:
        return []
    took = "" if agent.since is None else f" {context.age(agent.since)}"
    if agent.is_suspended:
        mark, notice = "!", Notice("Suspended: type fg in its terminal to go on")
    elif agent.needs_user:
        who = f"{agent.topic or agent.title} needs" if len(choice.agents) > 1 else "Needs"
        what = f": {agent.waiting_for}" if agent.waiting_for else ""
        mark, notice = glyphs.calling, Notice(f"{who} you{took and ','}{took}{what}", LOUD)
    elif agent.error:
        mark, notice = "!", Notice(f"Stopped on an error{took and ','}{took}: {agent.error}")
    else:
        mark, notice = glyphs.dot, _at_rest(agent, took, table.total - table.done)
    most = 1 if height < (5 if agent.needs_user else 7) else 2 if height < 12 else 3
    lines = notice_lines([notice], width - 2, most, glyphs)
    leads = [gap(1) + span(mark, notice.style), *[gap(2)] * len(lines)]
    return [clipped(lead + line, width) for lead, line in zip(leads, lines, strict=False)]


def idle_words(agent: Agent | None, context: RowContext) -> str:
    """Returns, for example, `idle 4m`, if that is all there is to say of the agent's state."""
    if agent is None or agent.state != "idle" or agent.needs_user or agent.error:
        return ""
    if agent.is_suspended or agent.waits_in_own_dialog or agent.has_background_shell:
        return ""
    return "idle" if agent.since is None else f"idle {context.age(agent.since)}"


def _at_rest(agent: Agent, took: str, unfinished: int) -> Notice:
    is_in_dialog = agent.waits_in_own_dialog
    parts = (
        f"Idle{took}",
        IN_DIALOG if is_in_dialog else "",
        f"{counted(unfinished, 'task')} unfinished" if unfinished else "",
        SHELL_RUNS if agent.has_background_shell else "",
    )
    return Notice(", ".join(filter(None, parts)), WARNING if unfinished else FAINT)
