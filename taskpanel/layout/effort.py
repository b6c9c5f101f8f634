"""A task's files and tokens in words, for the panel and the commands alike."""

from collections.abc import Callable, Sequence
from pathlib import Path

from taskpanel.agents.events import Tokens
from taskpanel.text import short_path

_FILES_NAMED = 8


def token_count(count: int) -> str:
    """950, 1.2k, 61k, 3.4M."""
    for unit, size in (("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= size:
            return (
                f"{count // size}{unit}"
                if count >= 10 * size
                else f"{count * 10 // size / 10}{unit}"
            )
    return str(count)


def tokens_in_words(tokens: Tokens) -> str:
    return f"tokens {token_figures(tokens)}"


def token_figures(tokens: Tokens) -> str:
    """What was written to the cache was sent as input too."""
    given = token_count(tokens.input + tokens.cache_write)
    cached = f", {token_count(tokens.cache_read)} cached" if tokens.cache_read else ""
    return f"{given} in, {token_count(tokens.output)} out{cached}"


def files_in_words(
    files: Sequence[str],
    project: Path | None = None,
    quote: Callable[[str], str] = str,
    most: int = _FILES_NAMED,
) -> str:
    """Each from the project's folder, where it is in that."""
    names = [
        str(path.relative_to(project)) if project and project in path.parents else short_path(path)
        for path in map(Path, files[:most])
    ]
    more = f" and {len(files) - len(names)} more" if len(files) > len(names) else ""
    return ", ".join(map(quote, names)) + more


def effort_in_words(
    files: Sequence[str],
    tokens: Tokens | None,
    is_shared: bool,
    project: Path | None = None,
    quote: Callable[[str], str] = str,
) -> str:
    parts = files_in_words(files, project, quote), tokens_in_words(tokens) if tokens else ""
    words = "; ".join(filter(None, parts))
    return f"{words} (shared)" if words and is_shared else words
