"""Draws a task's description as Markdown, without HTML, live links or colours of its own."""

from functools import lru_cache

from markdown_it import MarkdownIt
from rich.console import Console
from rich.markdown import Markdown
from rich.theme import Theme

from taskpanel.layout.line import Line, clipped, span, wrapped
from taskpanel.layout.styles import PLAIN
from taskpanel.text import clean_block

# Parsing runs between two frames, so a longer description is shown as it is.
MOST_PARSED = 20_000

# Without HTML, `Vec<T>` stays in the text.
_PARSER = MarkdownIt("commonmark", {"html": False, "breaks": True})
_PARSER.enable(["strikethrough", "table"])
_THEME = Theme({"markdown.code": "cyan", "markdown.code_block": "none"})
_TO_ASCII = str.maketrans("•▌─━…", "*|--~")


@lru_cache(maxsize=8)
def markdown_lines(text: str, width: int, ascii_only: bool) -> tuple[Line, ...]:
    if len(text) > MOST_PARSED:
        return tuple(wrapped(text, width))
    markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    markdown.parsed = _PARSER.parse(clean_block(text))
    for token in markdown.parsed:
        for child in token.children or ():
            # People and agents break lines on purpose in a task's description.
            child.type = "hardbreak" if child.type == "softbreak" else child.type
    console = Console(width=max(width, 8), height=25, theme=_THEME, legacy_windows=False)
    lines = []
    for segments in console.render_lines(markdown, pad=False):
        line: Line = ()
        for piece, style, _ in segments:
            # `span` cleans the text again, since an entity such as &#x202e; is now a character.
            line += span(piece.translate(_TO_ASCII) if ascii_only else piece, style or PLAIN)
        lines.append(clipped(line, width))
    while lines and not lines[0]:
        del lines[0]
    return tuple(lines)
