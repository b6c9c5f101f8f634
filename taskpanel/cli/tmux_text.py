"""Text that tmux's status bar shows to the letter."""

import os
import re


def for_tmux(text: str) -> str:
    # tmux has named itself to its jobs since 3.2, which also changed how it draws.
    if os.environ.get("TMUX") and os.environ.get("TERM_PROGRAM") != "tmux":
        # Every `#[` begins a style there, so a space of no width parts the two.
        return text.replace("#", "##").replace("#[", "#\u200b[")
    # It halves a run of `#` as it expands, unless `[` follows, and again as it draws.
    return re.sub(r"(#+)(\[?)", lambda run: run[1] * (2 if run[2] else 4) + run[2], text)
