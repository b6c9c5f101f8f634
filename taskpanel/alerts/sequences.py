"""The control sequence that makes a terminal raise a desktop notification."""

from collections.abc import Mapping

BELL = "\a"
_ESCAPE, _END = "\x1b", "\x1b\\"


def notification(text: str, environment: Mapping[str, str]) -> str:
    """`text` must be clean. Only one form is sent, since some terminals would show both."""
    knows_only_777 = "VTE_VERSION" in environment or "KONSOLE_VERSION" in environment
    if knows_only_777 or environment.get("TERM", "").startswith("rxvt"):
        sequence = f"{_ESCAPE}]777;notify;taskpanel;{text.replace(';', ',')}{_END}"
    else:
        # A text that began with a number would be taken for another command, such as progress.
        sequence = f"{_ESCAPE}]9;taskpanel: {text}{_END}"
    if environment.get("TMUX"):
        return f"{_ESCAPE}Ptmux;{sequence.replace(_ESCAPE, _ESCAPE * 2)}{_END}"
    return sequence
