"""Builds the control sequence that makes a terminal show a desktop notification."""

from collections.abc import Mapping

BELL = "\a"
_ESCAPE, _END = "\x1b", "\x1b\\"
# GNOME's terminals, Konsole and Windows Terminal set these.
_SIGNS_OF_777 = {"VTE_VERSION", "KONSOLE_VERSION", "WT_SESSION"}


def notification(text: str, environment: Mapping[str, str]) -> str:
    """Build the escape sequence that shows `text` as a desktop notification in this terminal.

    `text` must hold no control characters. Only one form is sent, since some terminals would show a
    notification for each.
    """
    if _is_vs_code(environment):
        sequence = f"{_ESCAPE}]99;;taskpanel: {text}{_END}"
    elif environment.keys() & _SIGNS_OF_777 or environment.get("TERM", "").startswith("rxvt"):
        sequence = f"{_ESCAPE}]777;notify;taskpanel;{text.replace(';', ',')}{_END}"
    else:
        # A text that began with a number would be taken for another command, such as progress.
        sequence = f"{_ESCAPE}]9;taskpanel: {text}{_END}"
    if environment.get("TMUX"):
        return f"{_ESCAPE}Ptmux;{sequence.replace(_ESCAPE, _ESCAPE * 2)}{_END}"
    return sequence


def _is_vs_code(environment: Mapping[str, str]) -> bool:
    program = environment.get("TERM_PROGRAM")
    # tmux overwrites TERM_PROGRAM, but passes on the variable that VS Code sets for git.
    return program == "vscode" or (program == "tmux" and "VSCODE_GIT_IPC_HANDLE" in environment)
