"""Draws a screen's cells as a PNG, in one dark terminal's palette."""

import subprocess
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path

from rich.cells import cell_len
from rich.color import Color
from rich.color_triplet import ColorTriplet
from rich.segment import Segment
from rich.style import Style
from rich.terminal_theme import TerminalTheme

_CELL_WIDTH, _CELL_HEIGHT, _BASELINE, _MARGIN = 9, 19, 14, 12
_PALETTE = ("3b4048", "e5737b", "94c47d", "e3c078", "68aeea", "c586dc", "5cb8c2", "d5d9e0")
_THEME = TerminalTheme(
    (27, 30, 36), (213, 217, 224), [tuple(bytes.fromhex(each)) for each in _PALETTE]
)


def save(path: Path, rows: Sequence[Iterable[Segment]], columns: int) -> None:
    width, height = columns * _CELL_WIDTH + 2 * _MARGIN, len(rows) * _CELL_HEIGHT + 2 * _MARGIN
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        ' font-family="DejaVu Sans Mono" font-size="15">'
        f'<rect width="100%" height="100%" rx="6" fill="{_THEME.background_color.hex}"/>'
        f"{''.join(shape for y, row in enumerate(rows) for shape in _shapes(row, y))}</svg>"
    )
    subprocess.run(["rsvg-convert", "--zoom=1.5", "--output", path], input=svg.encode(), check=True)


def _hex(color: Color | None, default: ColorTriplet) -> str:
    return (color.get_truecolor(_THEME) if color and not color.is_default else default).hex


def _shapes(row: Iterable[Segment], line: int) -> Iterator[str]:
    """Each character is placed by itself, so that a fallback font cannot shift the rest."""
    x, y = _MARGIN, _MARGIN + line * _CELL_HEIGHT
    for text, given, _ in row:
        style = given or Style()
        ink = _hex(style.color, _THEME.foreground_color)
        paper = _hex(style.bgcolor, _THEME.background_color)
        if style.reverse:
            ink, paper = paper, ink
        if paper != _THEME.background_color.hex:
            size = f'width="{cell_len(text) * _CELL_WIDTH}" height="{_CELL_HEIGHT}"'
            yield f'<rect x="{x}" y="{y}" {size} fill="{paper}"/>'
        looks = f'fill="{ink}" opacity="{0.55 if style.dim else 1}"'
        looks += ' font-weight="bold"' if style.bold else ""
        looks += ' font-style="italic"' if style.italic else ""
        if style.underline:
            size = f'width="{cell_len(text) * _CELL_WIDTH}" height="1"'
            yield f'<rect x="{x}" y="{y + _BASELINE + 3}" {size} {looks}/>'
        for character in text:
            if not character.isspace():
                yield f'<text x="{x}" y="{y + _BASELINE}" {looks}>{escape(character)}</text>'
            x += cell_len(character) * _CELL_WIDTH
