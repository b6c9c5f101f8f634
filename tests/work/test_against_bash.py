"""Random scripts run in bash with a stand-in for pytest, and no result may contradict the truth."""

import os
import random
import shutil
import subprocess

import pytest

from taskpanel.agents.events import CommandRan
from tests.support.work import checks_in

# It logs that it ran. `tsc` is silent when it passes.
STAND_IN = """#!/bin/sh
echo $RESULT >> "$LOG"
case "${0##*/} $RESULT" in
    "pytest 0") echo "3 passed in 0.01s" ;;
    "pytest 1") echo "1 failed, 2 passed in 0.01s" ;;
    "tsc 1") echo "a.ts(1,1): error TS1: no" ;;
esac
exit $RESULT
"""
OTHERS = (
    "true",
    "false",
    "cd .",
    "cd none",
    "echo hi",
    "[ -f none ]",
    "x=$(false)",
    "exit 0",
    "exit 1",
)
FORMS = (
    *("CHECK && OTHER", "OTHER && CHECK", "CHECK || OTHER", "OTHER || CHECK"),
    *("CHECK; OTHER", "OTHER; CHECK", "CHECK\nOTHER", "CHECK | OTHER", "OTHER | CHECK"),
    *("(CHECK)", "{ CHECK; }", "! { CHECK; }", "x=$(CHECK)", "bash -c 'CHECK'"),
    *(
        'CHECK; echo "exit=$?"',
        "CHECK\necho $?",
        "CHECK && echo OK || echo BAD",
        "CHECK && echo OK",
    ),
    *("CHECK | tail -9", "CHECK 2>&1 | head", "CHECK | grep passed", "CHECK | wc -l"),
    *("CHECK >/dev/null", "CHECK 2>/dev/null", "CHECK > log; tail log", "{ CHECK; } & wait"),
    *("set -e; CHECK", "set -o pipefail; CHECK", "set +o pipefail; CHECK"),
    *("if OTHER; then CHECK; fi", "if CHECK; then OTHER; fi", "for x in 1; do CHECK; done"),
)


def contradictions(folder, seed, count):
    chance, log = random.Random(seed), folder / "ran"
    for name in ("pytest", "tsc"):
        (folder / name).write_text(STAND_IN)
        (folder / name).chmod(0o755)
    for _ in range(count):
        script, status = chance.choice(("pytest", "tsc")), chance.choice("01")
        for form in chance.choices(FORMS, k=chance.randint(1, 4)):
            script = form.replace("OTHER", chance.choice(OTHERS)).replace("CHECK", script)
        log.write_text("")
        (folder / "log").write_text("3 passed in 0.01s\n")
        given = {"PATH": f"{folder}:{os.environ['PATH']}", "RESULT": status, "LOG": str(log)}
        run = subprocess.run(
            ["bash", "-c", script],
            cwd=folder,
            env=given,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        truth = {"0": "passed", "1": "failed"}.get(log.read_text().strip(), "unclear")
        for check in checks_in(CommandRan("c", 0.0, script, run.returncode, run.stdout)):
            if check.result not in (truth, "unclear"):
                yield script, check.result, truth


@pytest.mark.skipif(not shutil.which("bash"), reason="it needs bash")
def test_no_result_contradicts_what_bash_did(tmp_path):
    assert list(contradictions(tmp_path, 0, 300)) == []


def test_broken_scripts_raise_nothing():
    chance = random.Random(0)
    pieces = [
        "pytest",
        "npm",
        "run",
        "make",
        "uv",
        "python",
        "-c",
        "bash",
        "cd",
        "set",
        "pipefail",
        "echo",
        "tail",
        "git",
        "log",
        "x=",
        "2>&1",
    ]
    pieces += [*"|&;()<>{}!'\"`$\\\n\0\ud83d", "&&", "||", "<<E", "E", "$(", "if", "then", "''"]
    for _ in range(3000):
        script = " ".join(chance.choices(pieces, k=chance.randint(1, 9)))
        for check in checks_in(CommandRan("c", 0.0, script, 1)):
            assert check.result != "passed", script
