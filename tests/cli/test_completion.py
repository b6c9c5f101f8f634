import subprocess

import pytest

from tests.support.ledgers import put
from tests.support.programs import require
from tests.support.terminal import Terminal

SET_UP = {
    "bash": (["--norc"], 'eval "$(taskpanel completion bash)"'),
    "zsh": (["-f"], 'autoload -U compinit; compinit -u -D; eval "$(taskpanel completion zsh)"'),
    "fish": (
        ["--no-config"],
        "set fish_autosuggestion_enabled 0; taskpanel completion fish | source",
    ),
}
TYPED = {
    "taskpanel doc": "taskpanel doctor",
    "taskpanel wor": "taskpanel work",
    "taskpanel task cl": "taskpanel task claim",
    "taskpanel task get --list ": "taskpanel task get --list work",
    "taskpanel task get --list=w": "taskpanel task get --list=work",
    "taskpanel --config-dir ~/other show ": "taskpanel --config-dir ~/other show elsewhere",
    "taskpanel status --tm": "taskpanel status --tmux",
    "taskpanel show --dir some": "taskpanel show --dir somewhere/",
}


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("w", ["watch", "wait", "work"]),
        ("_", []),
        ("show ", ["work"]),
        ("show work ", []),
        ("--no-r", ["--no-reset", "--no-read-only"]),
        ("watch --u", []),
        ("task c", ["create", "claim", "carry"]),
        ("task update 1 --status ", ["pending", "in_progress", "completed"]),
        ("task create --owner ", []),
        ("wait --timeout 5 ", ["work"]),
        ("beside -- agent --", []),
        ("completion ", ["bash", "zsh", "fish"]),
    ],
)
def test_candidates(run, folder, line, offered):
    put(folder, 1)
    folder.with_name("not $(the agent's)").mkdir()
    assert run("__complete", "--", *line.split(" ")).out.splitlines() == offered


@pytest.mark.parametrize("words", ["task get --list w", "task get --list=w"])
def test_bash_completes_words_as_3_2_splits_them_and_leaves_ifs_alone(folder, words):
    put(folder, 1)
    script = f"""
        eval "$(taskpanel completion bash)"
        taskpanel() {{ [ "$IFS" = $' \\t\\n' ] && command taskpanel "$@"; }}
        COMP_WORDS=(taskpanel {words}); COMP_CWORD={len(words.split())}
        _taskpanel; echo "${{COMPREPLY[@]}}"
    """
    assert subprocess.check_output([require("bash"), "-c", script], text=True) == "work\n"


@pytest.mark.parametrize("shell", SET_UP)
def test_tab_in_a_real_shell(shell, home, folder, project):
    put(folder, 1)
    put(home / "other" / "tasks" / "elsewhere", 1)
    (project / "somewhere").mkdir()
    flags, set_up = SET_UP[shell]
    with Terminal([require(shell), *flags], size=(200, 24)) as terminal:
        terminal.type(f"{set_up}; printf 'set%s\\n' up\n")
        terminal.shows("setup")
        for typed, completed in TYPED.items():
            # Ctrl+U and Ctrl+L clear the line and the screen.
            terminal.type(f"\x15\x0c{typed}\t")
            terminal.shows(completed, 15)
            assert completed in terminal.text
