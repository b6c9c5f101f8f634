"""Makes other people's text safe for a terminal, hashes text, and formats counts and times."""

import os
import re
import time
from _blake2 import blake2b
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

# Most commands use none of these patterns, so `re` compiles each at its first use.
_BREAKS = "\r\n|[\r\x0b\x0c\x85\u2028\u2029]"
# C0 and C1 controls but for tab and newline, then the marks that reorder text.
_CONTROLS = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]"
_DURATION = r"(\d+(?:\.\d+)?) ?([smhdw])"
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_HALF_CHARACTERS = "[\ud800-\udfff]"


def editable(text: str) -> str:
    """Removes every character that a terminal would act on, but for line breaks and tabs."""
    text = re.sub(_CONTROLS, "", re.sub(_BREAKS, "\n", text))
    return re.sub(_HALF_CHARACTERS, "\ufffd", text)


def clean_block(text: str) -> str:
    """Returns `text` as lines that are safe to show in a terminal."""
    return editable(text).expandtabs(4)


def clean(text: str) -> str:
    """Returns `text` as one line that is safe to show in a terminal."""
    if text.isprintable():
        return text
    return clean_block(text.replace("\t", " ")).replace("\n", " ")


def folded(text: str) -> str:
    """Returns `text` case-folded and with composed accents, for comparing names."""
    if not text.isascii():
        from unicodedata import normalize

        text = normalize("NFC", text)
    return text.casefold()


def digest(text: str, size: int) -> bytes:
    # hashlib has this same class, but starts OpenSSL: 5% of `hook`'s time and of a panel's memory.
    return blake2b(text.encode(errors="surrogatepass"), digest_size=size).digest()


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def suggestion(name: str, known: Collection[str]) -> str:
    """Returns a sentence that suggests the closest known name, or else lists them all."""
    import difflib

    close = difflib.get_close_matches(name[:60], known, n=1)
    return f"Did you mean {close[0]}?" if close else f"There are: {', '.join(known)}"


def duration(seconds: float) -> str:
    """Formats a length of time in its largest whole unit: 45s, 14m, 3h, 2d."""
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= size:
            return f"{int(seconds // size)}{unit}"
    return f"{max(int(seconds), 0)}s"


def parse_duration(text: str, unit: str = "s") -> float:
    """Converts a text such as "10m" or "8h" to a number of `unit`s, or raises ValueError.

    A bare number is taken to be in that unit already.
    """
    if found := re.fullmatch(_DURATION, text.strip().lower()):
        return float(found[1]) * _UNIT_SECONDS[found[2]] / _UNIT_SECONDS[unit]
    return float(text)


def local_time(moment: float, pattern: str = "%Y-%m-%d %H:%M") -> str:
    return time.strftime(pattern, time.localtime(moment))


def timestamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")


def short_path(path: str | os.PathLike[str]) -> str:
    text, home = os.fspath(path), os.path.expanduser("~")
    return "~" + text[len(home) :] if f"{text}{os.sep}".startswith(home + os.sep) else text


def restore_summary(restored: Sequence[str], taken: Sequence[str]) -> str:
    summary = f"Restored {counted(len(restored), 'task')}" if restored else "Nothing was restored"
    if taken:
        return f"{summary}; other tasks now hold the ids {', '.join(taken)}"
    return summary if restored else "No task of that run is missing"


def without_colours(text: str) -> str:
    """Removes the escape sequences with which a program colours its output."""
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text)
