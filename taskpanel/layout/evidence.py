"""Puts the evidence of work into plain text, for the panel and the commands."""

from collections.abc import Sequence
from pathlib import Path

from taskpanel.agents.events import Tokens
from taskpanel.layout.glyphs import Glyphs
from taskpanel.text import counted, short_path
from taskpanel.work.evidence import Evidence

_FILES_NAMED = 8


def token_count(count: int) -> str:
    """Formats a count of tokens briefly, as in 950, 1.2k, 61k or 3.4M."""
    for unit, size in (("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= size:
            return f"{count // size if count >= 10 * size else count * 10 // size / 10}{unit}"
    return str(count)


def tokens_in_words(tokens: Tokens) -> str:
    return f"tokens {token_figures(tokens)}"


def token_figures(tokens: Tokens) -> str:
    """Formats token usage as text. Tokens written to the cache are counted as input."""
    given = token_count(tokens.input + tokens.cache_write)
    cached = f", {token_count(tokens.cache_read)} cached" if tokens.cache_read else ""
    return f"{given} in, {token_count(tokens.output)} out{cached}"


def files_in_words(
    files: Sequence[str], project: Path | None = None, most: int = _FILES_NAMED
) -> str:
    """Lists the first `most` paths and counts the rest. Those in the project are relative to it."""
    names = [
        str(path.relative_to(project)) if project and project in path.parents else short_path(path)
        for path in map(Path, files[:most])
    ]
    more = f" and {len(files) - len(names)} more" if len(files) > len(names) else ""
    return ", ".join(names) + more


def usage_words(
    files: Sequence[str], tokens: Tokens | None, is_shared: bool, project: Path | None = None
) -> str:
    parts = files_in_words(files, project), tokens_in_words(tokens) if tokens else ""
    words = "; ".join(filter(None, parts))
    return f"{words} (shared)" if words and is_shared else words


def check_words(evidence: Evidence) -> str:
    """Says what the checks prove, as in "501 tests pass", or returns "" if there is nothing."""
    if evidence.passed_later:
        has_failed = any(each.result == "failed" for each in evidence.checks)
        return "fixed later" if has_failed else "passed later"
    if evidence.failing:
        failed = evidence.tests.failed if evidence.tests and not evidence.failing[1:] else 0
        return ", ".join(evidence.failing) + (f": {failed} failed" if failed else " failed")
    if evidence.newly_skipped:
        return f"{evidence.newly_skipped} newly skipped"
    if evidence.check in (None, "none"):
        return "not checked" if evidence.check else ""
    # A remote sends only the verdict.
    run = next(iter(evidence.checks), None)
    if evidence.check != "passed":
        is_failed = run and run.result == "failed"
        return f"{run.name if run else 'check'} {'failed, not rerun' if is_failed else 'unclear'}"
    if passed := evidence.tests.passed if evidence.tests else 0:
        fewer = f", {counted(evidence.fewer_tests, 'fewer test')}" if evidence.fewer_tests else ""
        return f"{counted(passed, 'test')} {'passes' if passed == 1 else 'pass'}{fewer}"
    if run and run.is_test and run.selection and not run.selection.is_whole:
        return "selected tests pass"
    return f"{run.name if run else 'a check'} passes"


def counts_words(added: int, removed: int, glyphs: Glyphs) -> str:
    return f"+{added} {glyphs.minus}{removed}" if added or removed else ""


def lines_words(evidence: Evidence, glyphs: Glyphs) -> str:
    return counts_words(evidence.added, evidence.removed, glyphs)


def as_reviewed(evidence: Evidence) -> Evidence:
    """Returns the evidence with the files and line counts of git's net change, if there is one."""
    net = evidence.git and evidence.git.net
    return evidence._replace(**net._asdict()) if net else evidence


def landing_words(evidence: Evidence, glyphs: Glyphs) -> str:
    return glyphs.joined(*evidence.git.landing) if evidence.git else ""


def sharing_words(evidence: Evidence, most: int = 2) -> str:
    """Returns, for example, `keys.py is also edited by Rate limits`."""
    if not (evidence.git and (paths := evidence.git.shared_files)):
        return ""
    files = files_in_words([Path(each).name for each in paths], most=most)
    names = ", ".join(dict.fromkeys(name for _, name in evidence.git.shared))
    return f"{files} {'is' if len(paths) == 1 else 'are'} also edited by {names}"


def summary_words(evidence: Evidence, glyphs: Glyphs) -> str:
    """Returns, for example, `3 files +81 −11 · 1 commit · 2 uncommitted · PR 7`."""
    evidence = as_reviewed(evidence)
    files = counted(len(evidence.files), "file") if evidence.files else ""
    url = evidence.pull_request
    return glyphs.joined(
        f"{files} {lines_words(evidence, glyphs)}".strip(),
        counted(len(evidence.commits), "commit") if evidence.commits else "",
        landing_words(evidence, glyphs),
        f"PR {url.rpartition('/')[2]}" if url else "",
    )
