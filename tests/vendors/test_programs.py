"""However a tool is installed, its process is found, and leaves nothing behind when it ends."""

import gc
import json
import time
from types import FunctionType, ModuleType

import pytest

from taskpanel import Agents
from taskpanel.agents import registry
from taskpanel.agents.lists.machine import Machine
from taskpanel.cli import main
from taskpanel.clock import Clock
from taskpanel.settings.model import Settings
from tests.support.agent_files import age, append, iso, line
from tests.support.process_table import ProcessTable

INSTALLS = [
    "/nix/store/a1-{0}-1.0/bin/.{0}-wrapped",
    "/nix/store/a1-{0}-1.0/bin/..{0}-wrapped-wrapped",
    "/nix/store/b2-nodejs-22/bin/node /nix/store/a1-{0}-1.0/bin/.{0}-wrapped",
    "node --no-warnings /usr/lib/node_modules/maker/bin/{0}.js",
    "bun /opt/bin/{0}",
    "/opt/{0}.exe",
]


@pytest.fixture
def table(monkeypatch):
    return ProcessTable(monkeypatch)


@pytest.mark.parametrize("install", INSTALLS)
@pytest.mark.parametrize("kind", registry.TOOLS)
def test_a_wrapped_program_is_recognised(kind, install, table, home, capsys):
    folder = registry.TOOLS[kind].homes(Settings())[0]
    folder.mkdir(parents=True)
    age(900, folder)
    process = table.start(install.format(kind), home, time.time() - 600)
    table.start(f"vim {kind}.js", home, time.time() - 600)
    vendor = registry.make_vendor(kind, folder, Clock())
    # Claude Code's sessions file names its process.
    assert vendor.running_programs() == ([] if kind == "claude" else [process])
    main(["doctor", "--json"])
    assert json.loads(capsys.readouterr().out)["unmatched"] == [{"kind": kind, "version": None}]


def pi_session(folder, cwd, number=1):
    prompt = {"role": "user", "content": "go"}
    records = line(type="session", cwd=str(cwd), timestamp=iso(500))
    records += line(type="message", id="e", timestamp=iso(400), message=prompt)
    return append(folder / f"2026-12-27T05-04-46-548Z_{number:08}.jsonl", records)


@pytest.mark.parametrize("way", ["variable", "setting", "relative setting", "project's setting"])
def test_pi_keeps_its_sessions_where_the_user_says(way, table, home, monkeypatch, capsys):
    own, shop = home / ".pi" / "agent", home / "shop"
    folder = home / "kept" if way in ("variable", "setting") else shop / "kept"
    # The variable outranks the project's setting, which outranks the user's.
    chosen = {"setting": "~/kept", "relative setting": "kept"}.get(way, "~/outranked")
    append(own / "settings.json", b"\xef\xbb\xbf" + line(sessionDir=chosen))
    if way == "variable":
        monkeypatch.setenv("PI_CODING_AGENT_SESSION_DIR", "~/kept")
    elif way == "project's setting":
        append(shop / ".pi" / "settings.json", line(sessionDir="kept"))
    pi_session(folder, shop, 1)
    pi_session(folder, home / "another project", 2)
    process = table.start("pi", shop, time.time() - 600)
    assert main(["agents", "--json"]) == 0
    (agent,) = json.loads(capsys.readouterr().out)["agents"]
    assert (agent["session"], agent["state"]) == ("00000001", "working")
    table.end(process)
    append(own / "trust.json", json.dumps({str(shop): True}).encode())
    listed = registry.make_vendor("pi", own, Clock()).transcripts()
    assert (Agents().list(), sorted(e.session for e in listed)) == ([], ["00000001", "00000002"])


def objects_held_by(root):
    found, waiting = set(), [root]
    while waiting:
        each = waiting.pop()
        if id(each) not in found and not isinstance(each, type | ModuleType | FunctionType):
            found.add(id(each))
            waiting += gc.get_referents(each)
    return len(found)


def start_session(kind, home, cwd, number):
    """Writes a session that was last used two minutes ago."""
    vendor = registry.make_vendor(kind, registry.TOOLS[kind].homes(Settings())[0], Clock())
    folder = vendor.sessions_folder(cwd)
    if kind == "pi":
        return age(120, pi_session(folder, cwd, number))
    records = line(sessionId=f"{number:08}-a", startTime=iso(500))
    records += line(id="m", type="user", content="go", timestamp=iso(400))
    return age(120, append(folder / f"session-2026-12-26T07-22-{number:08}.jsonl", records))


@pytest.mark.parametrize("kind", ["gemini", "pi"])
@pytest.mark.parametrize(("is_beside", "most_each"), [(False, 0.5), (True, 15)])
def test_agents_that_come_and_go_leave_little_behind(kind, is_beside, most_each, table, home):
    """In the folder of an agent that stays, each leaves only the times that pairing needs."""
    machine, held = Machine(Settings()), []
    table.start(kind, home / "shop", time.time() - 600)
    start_session(kind, home, home / "shop", 0)
    for number in range(1, 42):
        cwd = home / "shop" if is_beside else home / f"project-{number}"
        process = table.start(kind, cwd, time.time() - 550)
        start_session(kind, home, cwd, number)
        assert process.pid in [agent.pid for agent in machine.scan().agents]
        table.end(process)
        assert len(machine.scan().scan().agents) == 1
        held.append(objects_held_by(machine))
    assert (held[-1] - held[0]) / 40 <= most_each
