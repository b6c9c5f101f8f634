"""Stands in for ssh, docker and podman: `python transport_stand_in.py ROOT PROGRAM ARGUMENTS`.

A host is a folder under ROOT, which is its HOME. As with the real programs, the remote command
is in a session of its own. As with Docker, it is not told when its client dies, but for the end
of its stdin.
"""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

root, program, words = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
with (root / "calls").open("a") as calls:
    print(json.dumps([program, *words]), file=calls)

has_terminal = False
if program != "ssh":
    words.remove("exec")
while words[0].startswith("-"):
    option = words.pop(0)
    has_terminal |= option == "-t"
    if option in ("-o", "-e", "--user"):
        words.pop(0)
home = root / words[0]
if not home.is_dir():
    print(f"ssh: Could not resolve hostname {words[0]}: Name or service not known", file=sys.stderr)
    sys.exit(255)

line = " ".join(words[1:]) if program == "ssh" else shlex.join(words[1:])
command = ["/bin/sh", "-c", f"[ -f login ] && . ./login; exec {line}"]
os.chdir(home)
os.environ.update(HOME=str(home), TASKPANEL_STATE_DIR=str(home / "state" / "taskpanel"))
os.environ.pop("TMUX", None)
if has_terminal:
    os.execv(command[0], command)

reading, writing = os.pipe()
subprocess.Popen(["cat"], stdout=writing)
os.close(writing)
remote = subprocess.Popen(command, stdin=reading, stdout=subprocess.PIPE, start_new_session=True)
(home / "pids").write_text(f"{os.getpid()} {remote.pid}")
# This reader outlives us, so the remote command never sees its stdout close.
relay = ["/bin/sh", "-c", "cat; exec cat >/dev/null"]
output = subprocess.Popen(
    relay, stdin=remote.stdout, stderr=subprocess.DEVNULL, start_new_session=True
)
status = remote.wait()
output.wait()
sys.exit(status if status >= 0 else 255)
