"""Checks taskpanel against the newest release of each agent, offline: `make agents`.

It needs Linux, npm, `ip` and `unshare`. Each agent is installed into a scratch folder, and runs
in namespaces of its own, with a scratch home and no network but loopback.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from taskpanel.agents.lists.machine import Machine
from taskpanel.settings.model import Settings
from taskpanel.system import processes
from tests.real_agents import contract, messages, model, recording
from tests.real_agents.releases import FIRST_START, HOME, LAST_MESSAGE, PROJECT, PROMPT, RELEASES

_NAMESPACES = "unshare --map-root-user --net --pid --mount-proc --fork --kill-child"
_SECONDS_TO_SHOW = 10
_SECONDS_TO_RUN = 300


def install(name, folder):
    """Installs the newest release with a Node of its own, and returns its version."""
    package = RELEASES[name].package
    node = f"node-linux-{'arm64' if os.uname().machine == 'aarch64' else 'x64'}@22"
    npm = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", folder]
    subprocess.run([*npm, f"{package}@latest", node], check=True)
    return json.loads((folder / "node_modules" / package / "package.json").read_bytes())["version"]


def _prepare(release, modules, replies):
    """Makes the scratch home, and returns the agent's `Setup`. This runs in the namespaces."""
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "scratch", HOME], check=True)
    setup = release.setup(model.serve(release.api, replies))
    Path(PROJECT).mkdir()
    recording.unpack({path: {"text": text} for path, text in setup.files.items()}, Path(HOME))
    os.environ.clear()
    os.environ.update(HOME=HOME, PATH=f"{modules / '.bin'}:/usr/bin:/bin", LANG="C.UTF-8")
    return setup


def send_messages(name, modules, should_record, terminal):
    release = RELEASES[name]
    setup = _prepare(release, modules, iter(()))
    os.environ["TMUX_TMPDIR"] = HOME
    recording.unpack({path: {"json": each} for path, each in FIRST_START.items()}, Path(HOME))
    command = [min(modules.glob(release.program)), *release.interactive, PROMPT]
    scenes = messages.play(release.kind, command, setup.environment, terminal == "color")
    if should_record:
        messages.save(f"{name}-{terminal}", scenes)


def drive(name, modules, should_record):
    """Runs the agent through the story, and checks the contract."""
    release, home, seen = RELEASES[name], Path(HOME), []

    def replies():
        yield from setup.calls
        seen.extend(_agents_at_work(release))
        yield LAST_MESSAGE

    setup = _prepare(release, modules, replies())
    command = [min(modules.glob(release.program)), *setup.arguments]
    subprocess.run(
        command,
        env=os.environ | setup.environment,
        cwd=PROJECT,
        stdin=subprocess.DEVNULL,
        timeout=_SECONDS_TO_RUN,
        check=True,
    )
    contract.expect(len(seen), 2)
    for board in seen:
        contract.check_running(release, board)
    for check in (*contract.CHECKS, contract.check_a_files_time):
        check(release)
    if should_record:
        files = recording.pack(release.kind, home)
        recording.save(name, recording.cut(release.kind, files, home / "copy"))


def _agents_at_work(release):
    """Returns the board's agents, read in two ways, while this one waits for its last reply."""
    deadline = time.monotonic() + _SECONDS_TO_SHOW
    while True:
        time.sleep(0.5)
        found = Machine(Settings()).scan().progress()
        if time.monotonic() > deadline or contract.is_at_last_step(release, found):
            # macOS reads the process table with psutil.
            with mock.patch.object(processes, "_HAS_PROC", False):
                return found, Machine(Settings()).scan().progress()


def main():
    parser = argparse.ArgumentParser(prog="make agents", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="AGENT", help=", ".join(RELEASES))
    parser.add_argument("--record", action="store_true", help="renew the recordings that pass")
    parser.add_argument("--messages", action="store_true", help="send messages, which needs tmux")
    parser.add_argument("--terminal", help=argparse.SUPPRESS)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="install here, and keep it")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.names) - set(RELEASES):
        parser.error(f"no such agent: {', '.join(unknown)}")
    if args.terminal:
        return send_messages(args.names[0], args.inside, args.record, args.terminal)
    if args.inside:
        return drive(args.names[0], args.inside, args.record)
    has_failed = False
    for name in args.names or RELEASES:
        with tempfile.TemporaryDirectory() as scratch:
            folder = (args.keep or Path(scratch)).absolute() / name
            version = install(name, folder)
            inner = [sys.executable, "-m", __package__, name, "--inside", folder / "node_modules"]
            command = [*_NAMESPACES.split(), *inner, *(["--record"] if args.record else [])]
            for more in (["--terminal=plain"], ["--terminal=color"]) if args.messages else ([],):
                run = subprocess.run([*command, *more], capture_output=True, text=True)
                if run.returncode:
                    break
        print(f"{name} {version}: {'FAILS' if run.returncode else 'passes'}", flush=True)
        if run.returncode:
            has_failed = True
            print(run.stdout[-2000:], run.stderr[-4000:], sep="\n")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
