"""`doctor` checks the set-up, and says how to fix each fault."""

import os
import platform
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from taskpanel import __version__
from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.lists.requests import request_for
from taskpanel.agents.model import Agent
from taskpanel.agents.registry import TOOLS, unreadable_notice
from taskpanel.agents.running.unmatched import find_unmatched
from taskpanel.agents.transcripts.vendor import Finding, Vendor
from taskpanel.cli.arguments import add_remote, remotes_of, settings_of
from taskpanel.cli.output import print_json
from taskpanel.cli.target import caveat
from taskpanel.errors import TaskpanelError, Unreadable
from taskpanel.history.archive import History
from taskpanel.ledger.faults import faults_in
from taskpanel.ledger.finding import HOME_VARIABLE, config_folder, ledger_ref, list_names
from taskpanel.ledger.format import has_tasks
from taskpanel.remotes.link import states_now
from taskpanel.remotes.transport import advice_for
from taskpanel.settings.loading import check_keys, settings_path
from taskpanel.settings.model import Remote, Settings
from taskpanel.store.watcher import Watcher
from taskpanel.text import clean, counted, short_path

# An agent that is younger than this is not yet expected to have a session.
_SESSION_SECONDS = 20.0
# The facts of other topics can hold a title, a list's name or a command from the settings.
_SHAREABLE_TOPICS = ("format", "session", "lists", "watcher", "history")


def doctor_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the facts for a bug report")
    add_remote(parser)


def doctor(options: Namespace) -> int:
    path = settings_path()
    where = short_path(path) + ("" if path.exists() else " (absent: defaults)")
    try:
        settings, about_settings = settings_of(options), Finding("settings", where)
        check_keys(settings)
    except TaskpanelError as mistake:
        settings = Settings(options.config_dir)
        about_settings = Finding("settings", str(mistake), "Mend it, or remove that key.", True)
    remotes = remotes_of(options, settings)
    machine = Machine(settings).scan()
    unmatched = find_unmatched(machine.vendors, machine.agents, time.time() - _SESSION_SECONDS)
    config = config_folder(settings.config_dir)
    findings = [about_settings, _config(config, bool(machine.vendors)), *_tools(machine, config)]
    findings += [*map(_agent, machine.agents), *map(_without_session, unmatched)]
    if not (machine.agents or unmatched):
        findings.append(Finding("agents", "none is running"))
    choice = machine.choose(request_for(settings))
    if known := choice.list:
        of_id = "" if known.title == known.ref.name else f", list {known.ref.name}"
        findings.append(Finding("panel", f"would show {choice.heading}{of_id}{caveat(choice)}"))
    findings += [*_lists(config), _watcher(config), _history(), *_remotes(remotes)]
    faults = sum(each.is_fault for each in findings)
    if options.json:
        print_json(_bug_report(machine, unmatched, findings))
    else:
        for topic, fact, advice, is_fault in findings:
            print(clean(f"{'!' if is_fault else ' '} {topic:<8} {fact}"))
            if advice:
                print(clean(f"{'':<10} {advice}"))
        print(f"{counted(faults, 'fault')} found." if faults else "No faults found.")
    return 1 if faults else 0


def _bug_report(
    machine: Machine, unmatched: Sequence[Agent], findings: Sequence[Finding]
) -> dict[str, object]:
    """Returns the JSON for a bug report: versions, states and faults, but no user's text."""
    return {
        "taskpanel": __version__,
        "python": platform.python_version(),
        "system": platform.platform(),
        "tools": [
            {"kind": kind, "home": short_path(home), "checked": TOOLS[kind].checked_version}
            for kind, home in machine.vendors
        ],
        "agents": [
            {
                "kind": agent.kind,
                "version": agent.version,
                "state": agent.state,
                "hasTranscript": agent.transcript is not None,
                "hasList": agent.has_used_list,
                "listIsGuess": agent.list_is_guess,
            }
            for agent in machine.agents
        ],
        "unmatched": [{"kind": each.kind, "version": each.version} for each in unmatched],
        "faults": [
            {"topic": each.topic, "fact": each.fact if each.topic in _SHAREABLE_TOPICS else None}
            for each in findings
            if each.is_fault
        ],
    }


def _config(config: Path, has_other_tools: bool) -> Finding:
    where = short_path(config)
    if not config.is_dir():
        advice = f"Start the agent once, or name its folder with --config-dir or {HOME_VARIABLE}."
        return Finding("config", f"{where} does not exist", advice, not has_other_tools)
    if not os.access(config, os.R_OK | os.W_OK | os.X_OK):
        advice = "Run taskpanel as the agent's user, or use --read-only."
        return Finding("config", f"{where} is not ours to read and write", advice, True)
    return Finding("config", where)


def _tools(machine: Machine, config: Path) -> Iterator[Finding]:
    for (kind, home), vendor in machine.vendors.items():
        if home != config:
            switch = TOOLS[kind].plan_switch
            needs_switch = switch and not any(vendor.catalog().lists())
            advice = f"No plan yet. It keeps one only with {switch}"
            yield Finding(kind, short_path(home), advice if needs_switch else "")
        yield from vendor_findings(vendor, machine.notices)
    for notice in machine.notices:
        yield Finding("format", notice, "A newer taskpanel may know it.", True)


def vendor_findings(vendor: Vendor, notices: Sequence[str]) -> Iterator[Finding]:
    """Yields the latest session's version and the tool's own findings, besides `notices`."""
    try:
        for transcript in vendor.newest(1):
            if version := vendor.info(transcript).version:
                yield Finding(vendor.kind, f"the latest session is of version {version}")
    except FileNotFoundError:
        pass
    except Unreadable as error:
        if (fact := unreadable_notice(vendor.kind, str(error))) not in notices:
            yield Finding("format", fact, "A newer taskpanel may know it.", True)
    yield from (each for each in vendor.findings() if each.fact not in notices)


def _agent(agent: Agent) -> Finding:
    ref, switch = agent.list.ref, TOOLS[agent.kind].plan_switch
    where = f"{f'pid {agent.pid} ' if agent.pid else ''}in {short_path(agent.cwd)}"
    fact = f"{agent.title} ({agent.kind}), {agent.state}, {where}, list {ref.name}"
    fact += " (best guess)" if agent.list_is_guess else ""
    is_listed = has_tasks(ref.path) if ref.is_writable else agent.has_used_list
    if is_listed or agent.left_behind or not switch:
        return Finding("agent", fact)
    why = "Its list is empty now." if agent.has_used_list else "No tasks yet."
    return Finding("agent", fact, f"{why} If none come, start it with {switch}")


def _without_session(agent: Agent) -> Finding:
    tool = TOOLS[agent.kind]
    fact = (
        f"{tool.title} {agent.version or '(version unknown)'} runs in {short_path(agent.cwd)},"
        " but no session of it was found. It may have had no prompt yet."
        f" The newest release checked is {tool.checked_version}."
    )
    advice = "If it has had a prompt, it uses another home folder, or a newer taskpanel is needed."
    return Finding("session", fact, advice, True)


def _lists(config: Path) -> Iterator[Finding]:
    folders = [ledger_ref(config, name).path for name in list_names(config)]
    folders = [folder for folder in folders if folder.is_dir()]
    in_use = sum(map(has_tasks, folders))
    yield Finding("lists", f"{counted(len(folders), 'ledger')}, of which {in_use} with tasks")
    yield from (Finding(*fault, True) for folder in folders for fault in faults_in(folder))


def _watcher(config: Path) -> Finding:
    with closing(Watcher()) as watcher:
        watch = watcher.new_watch(lambda _path, _exists: None, lambda: None)
        watch.watch([config])
    if not watch.error:
        return Finding("watcher", "works")
    advice = (
        "The panel polls every 5 s instead. On Linux, raise fs.inotify.max_user_watches"
        " and fs.inotify.max_user_instances with sysctl."
    )
    return Finding("watcher", watch.error, advice, True)


def _remotes(remotes: Sequence[Remote]) -> Iterator[Finding]:
    states = states_now(remotes)
    for remote in remotes:
        name, state = remote.name, states[remote.name]
        if trouble := state.trouble or state.warning:
            yield Finding("remote", f"{name}: {trouble}", advice_for(remote), True)
        else:
            yield Finding("remote", f"{name} answers, with {counted(len(state.agents), 'agent')}")


def _history() -> Finding:
    history = History()
    try:
        runs = counted(len(history.runs()), "run")
        history.check_writable()
    except TaskpanelError as error:
        return Finding("history", str(error), "No list is reset until this is mended.", True)
    return Finding("history", f"{runs} in {short_path(history.path)}")
