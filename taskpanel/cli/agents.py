"""`agents` prints every running agent, as the board shows them."""

import time
from argparse import ArgumentParser, Namespace
from functools import cache

from taskpanel.agents.census import Census
from taskpanel.agents.model import Agent
from taskpanel.agents.progress import AgentProgress
from taskpanel.cli.arguments import add_flags, settings_of
from taskpanel.cli.output import glyphs_for, note, print_columns, print_json
from taskpanel.layout.glyphs import Glyphs
from taskpanel.ledger.once import read_once
from taskpanel.operations.claims import Claims, with_claimed_task
from taskpanel.operations.sessions import log_of, read_work
from taskpanel.settings.model import Settings
from taskpanel.shapes import agent_record, session_record
from taskpanel.text import duration
from taskpanel.work.evidence import Evidence


def agents_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--json")


def agents(options: Namespace) -> None:
    settings = settings_of(options)
    census = Census(settings).survey()
    claims, table_of = Claims().all(), cache(lambda ref: read_once(census.open(ref))[0])
    found = [
        (with_claimed_task(each, claims, table_of), _evidence(each.agent, settings))
        for each in census.progress()
    ]
    if options.json:
        records = [agent_record(each) | session_record(each.agent, known) for each, known in found]
        print_json({"agents": records})
    elif found:
        print_columns([_row(*each, glyphs_for(settings)) for each in found], right=(4, 6))
    else:
        note("No agent is running.")
    for notice in census.notices:
        note(f"! {notice}")


def _evidence(agent: Agent, settings: Settings) -> Evidence:
    log = log_of(agent)
    return read_work(log, settings.checks).evidence if log else Evidence()


def _row(progress: AgentProgress, evidence: Evidence, glyphs: Glyphs) -> list[str]:
    agent = progress.agent
    about = agent.waiting_for or (agent.error and f"stopped on an error: {agent.error}")
    if agent.waits_in_own_dialog:
        about = "in a dialog that you opened"
    if agent.is_suspended:
        about = "suspended"
    if agent.has_background_shell:
        about = about or "a shell runs in the background"
    return [
        agent.title,
        agent.kind,
        agent.project.name,
        agent.branch or "",
        f"{progress.done}/{progress.total}{' (old)' if progress.outdated else ''}"
        if progress.total
        else "",
        agent.state,
        "" if agent.since is None else duration(time.time() - agent.since),
        f"{glyphs.failed} {', '.join(evidence.failed)}" if evidence.failed else "",
        about or progress.current or agent.activity or "",
    ]
