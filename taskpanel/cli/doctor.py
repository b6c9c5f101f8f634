"""`doctor`: what is there, what is wrong, and what to do about it."""

import os
import shlex
import stat
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from taskpanel.agent.finder import Finder, Request, has_tasks
from taskpanel.agent.home import LIST_VARIABLE, config_folder, list_names
from taskpanel.agent.sessions import live_agents
from taskpanel.agent.teams import read_teams
from taskpanel.cli.show import caveat
from taskpanel.errors import Refused, TaskpanelError, Unreadable
from taskpanel.history.archive import History
from taskpanel.ledger.files import entries, read_small
from taskpanel.ledger.lock import is_stale
from taskpanel.ledger.names import LIST_LOCK
from taskpanel.ledger.numbering import high_water_mark
from taskpanel.ledger.once import read_once
from taskpanel.ledger.reader import LedgerReader
from taskpanel.ledger.shape import why_agent_ignores
from taskpanel.store.feed import make_watcher
from taskpanel.text import clean, counted, short_path


class Finding(NamedTuple):
    topic: str
    fact: str
    advice: str = ""
    is_fault: bool = False


def doctor(options: Namespace) -> int:
    config = config_folder(options.config_dir)
    faults = 0
    for check in (_config, _agents, _lists, _watcher, _history):
        for topic, fact, advice, is_fault in check(config):
            faults += is_fault
            print(clean(f"{'!' if is_fault else ' '} {topic:<8} {fact}"))
            if advice:
                print(clean(f"{'':<10} {advice}"))
    print(f"{counted(faults, 'fault')} found." if faults else "No faults found.")
    return 1 if faults else 0


def _config(config: Path) -> Iterator[Finding]:
    where = short_path(config)
    if not config.is_dir():
        advice = "Start the agent once, or name its folder with --config-dir or CLAUDE_CONFIG_DIR."
        yield Finding("config", f"{where} does not exist", advice, True)
    elif not os.access(config, os.R_OK | os.W_OK | os.X_OK):
        advice = "Run taskpanel as the agent's user, or use --read-only."
        yield Finding("config", f"{where} is not ours to read and write", advice, True)
    else:
        yield Finding("config", where)


def _agents(config: Path) -> Iterator[Finding]:
    agents = live_agents(config, read_teams(config))
    if not agents:
        yield Finding("agents", "none is running")
    for agent in agents:
        fact = f"pid {agent.pid} in {short_path(agent.cwd)}, list {agent.list_name}"
        advice = "No tasks yet. If none come, start it with CLAUDE_CODE_ENABLE_TODO_TOOLS=1."
        is_listed = (config / "tasks" / agent.list_name).is_dir()
        yield Finding("agent", fact, "" if is_listed else advice)
    if list_id := os.environ.get(LIST_VARIABLE):
        yield Finding("panel", f"would show {list_id}, from {LIST_VARIABLE}")
    elif ref := (choice := Finder(Request(config, Path.cwd())).choose()).ref:
        yield Finding("panel", f"would show {ref.name}{caveat(choice)}")


def _lists(config: Path) -> Iterator[Finding]:
    folders = [config / "tasks" / name for name in list_names(config)]
    folders = [folder for folder in folders if folder.is_dir()]
    yield Finding("lists", f"{len(folders)}, of which {sum(map(has_tasks, folders))} with tasks")
    for folder in folders:
        yield from _locks(folder)
        yield from _files(folder)


def _locks(folder: Path) -> Iterator[Finding]:
    for name in sorted(entries(folder)):
        if name.endswith(".lock") and name != LIST_LOCK:
            with suppress(FileNotFoundError):
                status, path = os.lstat(folder / name), shlex.quote(str(folder / name))
                if not stat.S_ISDIR(status.st_mode):
                    fact = f"{folder.name}/{name} is a file, which blocks the agent for good"
                    yield Finding("lock", fact, f"Remove it: rm {path}", True)
                elif is_stale(status):
                    advice = f"The next writer breaks it. To remove it now: rmdir {path}"
                    yield Finding("lock", f"{folder.name}/{name} is stale", advice, True)


def _files(folder: Path) -> Iterator[Finding]:
    reader = LedgerReader(folder)
    for name, reason in read_once(reader)[1]:
        advice = "Mend it or move it away. It holds up our reset, and the agent's deletes it."
        yield Finding("file", f"{folder.name}/{name} is unreadable: {reason}", advice, True)
    for name, file in sorted(reader.files.items()) if reader.writable else ():
        with suppress(FileNotFoundError, Unreadable):
            if why := why_agent_ignores(name, read_small(folder / name)[0]):
                task = file.sighting.task
                words = ["task", "update", task.id, "--dir", str(folder), "--status", task.status]
                advice = f"Rewrite it in the agent's shape: taskpanel {shlex.join(words)}"
                if name != f"{task.id}.json":
                    advice = f"Rename it to {task.id}.json."
                fact = f"the agent ignores {folder.name}/{name}: {why}"
                yield Finding("file", fact, advice, True)
    try:
        high_water_mark(folder)
    except Refused as refusal:
        yield Finding("file", str(refusal), "Write that number into it, or delete it.", True)


def _watcher(config: Path) -> Iterator[Finding]:
    watcher = make_watcher(lambda _name, _exists: None, lambda: None)
    try:
        watcher.watch([config / "tasks"])
    finally:
        watcher.close()
    if watcher.error:
        advice = (
            "The panel polls every 5 s instead. On Linux, raise fs.inotify.max_user_watches"
            " and fs.inotify.max_user_instances with sysctl."
        )
        yield Finding("watcher", watcher.error, advice, True)
    else:
        yield Finding("watcher", "works")


def _history(_config: Path) -> Iterator[Finding]:
    history = History()
    try:
        yield Finding(
            "history", f"{counted(len(history.runs()), 'run')} in {short_path(history.path)}"
        )
    except TaskpanelError as error:
        yield Finding("history", str(error), "No list is reset until this is mended.", True)
