"""What a program may rely on in a release's commands. To record another release:

python -m tests.support.released PATH/TO/ITS/taskpanel > tests/fixtures/released/COMMIT.json
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.agent_files import append, session_id, todo, todo_line, transcript_path
from tests.support.scratch import scratch_variables

COMMANDS = [
    *("watch", "beside", "demo", "show", "status", "wait", "lists", "history", "restore"),
    *("doctor", "completion", "agents", "events", "report", "mcp", "hook", "diff", "next"),
    *("task import", "task carry"),
    *(f"task {each}" for each in ("create", "update", "claim", "delete", "get", "list")),
]
LINES = f"""\
show work --json
status work
task create Design --list work --description 'In *full*' --metadata '{{"a": 1, "b": 2}}' --json
task create Build --list work --active-form Building --blocked-by 1 --owner ci
task create Ship --list work --blocks 9
task create Ship --list work --blocked-by 1,2 --json
task update 1 --list work --blocked-by 3
task update 1 --list work --metadata '{{"a": null}}' --subject Plan --json
task delete 3 --list work --json
history --json
restore 1 --json
restore 9
task list --list work --ready --json
task claim 2 --list work --owner ci
task claim --list work --owner ci --json
status work
task get 3 --list work --json
task get 9 --list work
task update 1 --list work --status completed --owner ''
task update 1 --list work --status nonsense
task create Guessed
wait work --timeout 0
show wor --json
show --dir ~/.claude/tasks/work --json
show {session_id(1)} --json
status {session_id(1)}
lists --json
task delete 3 --list work --no-history
task update 2 --list work --status completed
wait work
status work --tmux
history --clear
history work --json
task import ~/plan.md --list next --chain --json
task carry --from next --list later --json
task carry --from next --list later
task update 1 2 --list later --owner ci --json
status next --json
status --all
status --all --json
agents --json
--all --json
wait next --until complete --until waiting --timeout 0
report --since nonsense
__complete -- task c
__complete -- show n
__complete -- task get --list=n
"""
_TIME = r"\d{4}-\d\d-\d\dT[\d:.]+\+00:00"


def _run(program, home, line):
    words = shlex.split(line.replace("~", str(home)))
    env = scratch_variables(home) | {"PATH": os.defpath}
    done = subprocess.run([program, *words], env=env, cwd=home, capture_output=True, text=True)
    return done.returncode, re.sub(_TIME, "TIME", done.stdout.replace(str(home), "~"))


def flags_of(program, home, commands=COMMANDS):
    helps = {each: _run(program, home, f"{each} --help")[1] for each in commands}
    listed = re.compile(r"(?:^  |, )(--[a-z-]+)", re.MULTILINE)
    return {each: sorted(set(listed.findall(text))) for each, text in helps.items()}


def results_of(program, home, lines):
    plan = todo_line(todo("Read", "completed"), todo("Write", "in_progress"))
    append(transcript_path(home / ".claude", "/elsewhere", session_id(1)), plan)
    (home / "plan.md").write_text("- [x] Read\n- [ ] Write\n- [ ] Ship\n")
    results = []
    for line in lines:
        status, out = _run(program, home, line)
        is_json = "--json" in line and out
        results.append({"line": line, "status": status, "out": json.loads(out) if is_json else out})
    return results


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        flags = flags_of(sys.argv[1], Path(scratch))
        results = results_of(sys.argv[1], Path(scratch), LINES.splitlines())
    print(json.dumps({"flags": flags, "results": results}, indent=1))
