"""`agents`: what the board shows."""

import time
from argparse import ArgumentParser, Namespace

from taskpanel.agents.census import Census
from taskpanel.agents.progress import AgentProgress
from taskpanel.cli.arguments import add_flags, settings_of
from taskpanel.cli.output import note, print_columns, print_json
from taskpanel.shapes import agent_record
from taskpanel.text import duration


def agents_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--json")


def agents(options: Namespace) -> None:
    census = Census(settings_of(options)).survey()
    found = census.progress()
    if options.json:
        print_json({"agents": [agent_record(each) for each in found]})
    elif found:
        print_columns([_row(each) for each in found], right=(4, 6))
    else:
        note("No agent is running.")
    for notice in census.notices:
        note(f"! {notice}")


def _row(progress: AgentProgress) -> list[str]:
    agent = progress.agent
    about = agent.waiting_for or (agent.error and f"stopped on an error: {agent.error}")
    if agent.waits_in_own_dialog:
        about = "in a dialog that you opened"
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
        about or progress.current or agent.activity or "",
    ]
