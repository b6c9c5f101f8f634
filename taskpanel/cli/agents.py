"""`agents` prints every running agent, as the board shows them."""

import time
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Sequence
from functools import cache

from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.model import AgentProgress, urgency
from taskpanel.cli.arguments import add_flags, add_remotes, add_tethered, remotes_of, settings_of
from taskpanel.cli.output import glyphs_for, note, print_columns, print_json, print_message
from taskpanel.history.archive import history_for
from taskpanel.layout.glyphs import Glyphs
from taskpanel.ledger.reader import read_once
from taskpanel.operations.state.claims import Claims, with_claimed_task
from taskpanel.operations.state.seen import SeenMarks
from taskpanel.settings.model import Remote, Settings
from taskpanel.shapes import agent_record, session_record, stream_record
from taskpanel.text import duration
from taskpanel.work.changes import with_shared_files
from taskpanel.work.evidence import Evidence
from taskpanel.work.reading import WorkReaders, log_of


def agents_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--json")
    about = "with --json: keep running, and print a line on each change"
    parser.add_argument("--follow", action="store_true", help=about)
    add_remotes(parser)
    add_tethered(parser)
    parser.add_argument("--with-events", action="store_true", help=SUPPRESS)


def agents(options: Namespace) -> None:
    if options.follow and not options.json:
        options.parser.error("--follow needs --json. To watch the agents, run taskpanel --all")
    settings = settings_of(options)
    remotes = remotes_of(options, settings)
    if options.tethered:
        from taskpanel.remotes import serving

        serving.end_with_caller()
    if options.follow:
        from taskpanel.cli.following import print_stream

        print_stream(settings, remotes, options.tethered, options.with_events)
    elif options.tethered:
        machine = Machine(settings).scan()
        if serving.use_tmux_of(machine.agents):
            machine.scan()
        print_message({"agents": [stream_record(*each) for each in _read(machine, settings)]})
    else:
        print_agents(settings, remotes, as_json=options.json)


def print_agents(settings: Settings, remotes: Sequence[Remote], *, as_json: bool) -> None:
    machine = Machine(settings).scan()
    found, notices = _read(machine, settings), list(machine.notices)
    if remotes:
        from taskpanel.remotes.link import states_now

        by_id = {each[0].agent.id: each for each in found}
        for name, state in states_now(remotes).items():
            evidence = {each.agent.id: known for each, known in state.agents}
            # What the user has seen on this machine's board is not known over there.
            for each in SeenMarks().marked([each for each, _ in state.agents]):
                by_id[each.agent.id] = each, evidence[each.agent.id]
            if notice := state.trouble or state.warning:
                notices.append(f"{name}: {notice}")
        found = sorted(by_id.values(), key=lambda each: urgency(each[0].agent))
    if as_json:
        records = [agent_record(each) | session_record(each.agent, known) for each, known in found]
        print_json({"agents": records})
    elif found:
        print_columns([_row(*each, glyphs_for(settings)) for each in found], right=(5, 7))
    else:
        note("No agent is running.")
    for notice in notices:
        note(f"! {notice}")


def _read(machine: Machine, settings: Settings) -> list[tuple[AgentProgress, Evidence]]:
    claims, table_of = Claims().all(), cache(lambda ref: read_once(machine.open(ref))[0])
    readers = WorkReaders(settings, machine.agents, history_for(settings))
    work = {each.id: readers.read(log) for each in machine.agents if (log := log_of(each))}
    marked = with_shared_files(work, machine.agents, lambda agent: agent.title)
    known = {key: each.evidence for key, each in marked.items()}
    return [
        (with_claimed_task(each, claims, table_of), known.get(each.agent.id, Evidence()))
        for each in SeenMarks().marked_now(machine.progress())
    ]


def _row(progress: AgentProgress, evidence: Evidence, glyphs: Glyphs) -> list[str]:
    agent = progress.agent
    about = agent.waiting_for or (agent.error and f"stopped on an error: {agent.error}")
    if agent.waits_in_own_dialog:
        about = "in a dialog that you opened"
    if agent.is_suspended:
        about = "suspended"
    if agent.has_background_shell:
        about = about or "a shell runs in the background"
    # The name is what `--agent` takes. A title tells idle agents of one project apart.
    title = "" if agent.session_title == agent.title else agent.session_title
    count = f"{progress.done}/{progress.total}{' (old)' if progress.outdated else ''}"
    return [
        agent.host or "",
        agent.title,
        agent.kind,
        agent.project.name,
        agent.branch or "",
        count if progress.total else "",
        f"{agent.state}, unseen" if agent.unseen else agent.state,
        "" if agent.since is None else duration(time.time() - agent.since),
        f"{glyphs.failed} {', '.join(evidence.failing)}" if evidence.failing else "",
        ", ".join(evidence.git.landing) if evidence.git else "",
        about or progress.current or agent.activity or title or "",
    ]
