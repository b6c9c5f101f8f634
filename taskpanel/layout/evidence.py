"""Draws what an agent's work changed and how its checks went, for rows and details."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING

from taskpanel.layout.context import RowContext
from taskpanel.layout.effort import check_words, files_in_words, lines_words, token_figures
from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, cells, clipped, gap, indented, span, wrapped
from taskpanel.layout.styles import FAILED, FAINT, GOOD, PLAIN
from taskpanel.text import counted, duration, local_time
from taskpanel.work.records import Checked

if TYPE_CHECKING:
    from taskpanel.work.evidence import Evidence

_MOST_COMMAND_LINES = 3
_MOST_TESTS_NAMED = _MOST_SHARED_NAMED = 10


def failure_mark(failing: Sequence[str], glyphs: Glyphs) -> Line:
    """Returns a mark such as `✗ pytest +2` for the failing checks, or nothing if there are none."""
    more = f" +{len(failing) - 1}" if len(failing) > 1 else ""
    return span(f"{glyphs.failed} {failing[0]}{more}", FAILED) if failing else ()


def row_facts(evidence: "Evidence", room: int, glyphs: Glyphs, *more: str) -> Line:
    """Returns the texts in `more`, the lines changed and the checks' result, within `room` cells.

    Parts are dropped from the left to fit, but a failing check always keeps its mark.
    """
    failure = failure_mark(evidence.failing, glyphs)
    check = failure or span(check_words(evidence), FAINT)
    words = [each for each in (*more, lines_words(evidence, glyphs)) if each]
    if failure and ": " in check_words(evidence):
        with_count = span(f"{glyphs.failed} {check_words(evidence)}", FAILED)
        check = with_count if cells(span("  ".join([*words, ""])) + with_count) <= room else check
    for start in range(len(words) + 1):
        counts = span("  ".join(words[start:]), FAINT)
        facts = counts + gap(2 if counts and check else 0) + check
        if cells(facts) <= room:
            return facts
    return span(glyphs.failed, FAILED) if failure else ()


def _as_reviewed(evidence: "Evidence") -> "Evidence":
    """Gives a session the files and the lines of its net change, which is what `v` shows."""
    net = evidence.git and evidence.git.net
    return evidence._replace(**net._asdict()) if net else evidence


def landing_words(evidence: "Evidence", glyphs: Glyphs) -> str:
    return glyphs.joined(*evidence.git.landing) if evidence.git else ""


def sharing_words(evidence: "Evidence", most: int = 2) -> str:
    """Returns, for example, `keys.py is also edited by Rate limits`."""
    if not (evidence.git and (paths := evidence.git.shared_files)):
        return ""
    files = files_in_words([PurePath(each).name for each in paths], most=most)
    names = ", ".join(dict.fromkeys(name for _, name in evidence.git.shared))
    return f"{files} {'is' if len(paths) == 1 else 'are'} also edited by {names}"


def summary_words(evidence: "Evidence", glyphs: Glyphs) -> str:
    """Returns, for example, `3 files +81 −11 · 1 commit · 2 uncommitted · PR 7`."""
    evidence = _as_reviewed(evidence)
    files = counted(len(evidence.files), "file") if evidence.files else ""
    url = evidence.pull_request
    return glyphs.joined(
        f"{files} {lines_words(evidence, glyphs)}".strip(),
        counted(len(evidence.commits), "commit") if evidence.commits else "",
        landing_words(evidence, glyphs),
        f"PR {url.rpartition('/')[2]}" if url else "",
    )


def message_lines(message: str, width: int, most: int, glyphs: Glyphs) -> list[Line]:
    """Quotes a message in at most `most` lines. Its end is kept, as a question comes last."""
    room = width - 2
    words = " ".join(message[-2 * room * most :].replace("**", "").split())
    lines = wrapped(f'"{words}"', room)
    while len(lines) > most and " " in words:
        words = words.partition(" ")[2]
        if len(words) <= room * most:
            lines = wrapped(f'"{glyphs.ellipsis}{words}"', room)
    return indented([clipped(line, room, glyphs.ellipsis) for line in lines[:most]])


def work_facts(evidence: "Evidence", context: RowContext) -> list[tuple[str, str]]:
    """Returns the checks, lines, files, tokens, commits, PR and wait, with their labels."""
    evidence, glyphs = _as_reviewed(evidence), context.glyphs
    project = (evidence.git and evidence.git.top) or evidence.project
    tokens = token_figures(evidence.tokens) if evidence.tokens else ""
    shared = " (shared with another task)" * evidence.is_shared
    hashes = evidence.commits
    subjects = context.commit_subjects(project, hashes) if project and hashes else {}
    facts = (
        ("Check", check_words(evidence)),
        ("Lines", lines_words(evidence, glyphs)),
        ("Files", files_in_words(evidence.files, project)),
        ("Shared", sharing_words(evidence, _MOST_SHARED_NAMED)),
        ("Git", landing_words(evidence, glyphs)),
        ("Tokens", tokens and tokens + shared),
        ("Commits", "\n".join(f"{each} {subjects.get(each, '')}" for each in hashes)),
        ("PR", evidence.pull_request or ""),
        ("Waited", duration(evidence.waited) if evidence.waited >= 1 else ""),
    )
    return [(label, words) for label, words in facts if words]


def check_lines(evidence: "Evidence", check: Checked, width: int, glyphs: Glyphs) -> list[Line]:
    """Shows a run's result and its command, and then its failed tests or its last lines."""
    mark, style = {"passed": (glyphs.done, GOOD), "failed": (glyphs.failed, FAILED)}.get(
        check.result, ("?", PLAIN)
    )
    is_past = evidence.check == "none" or (check.result == "failed" and not evidence.failing)
    counts = check.tests._asdict().items() if check.tests else ()
    result = ", ".join(f"{count} {word}" for word, count in counts if count)
    heading = span(f" {check.name}: {result}" if result else f" {check.name} {check.result}")
    heading += span(f"  {local_time(check.at, '%H:%M')}", FAINT)
    body: list[Line] = []
    if text := check.text:
        body += wrapped(f"$ {text.command}", width - 4)[:_MOST_COMMAND_LINES]
        body += map(span, text.failed_tests[:_MOST_TESTS_NAMED])
        if more := len(text.failed_tests[_MOST_TESTS_NAMED:]):
            body.append(span(f"and {more} more"))
        if check.result != "passed" and not text.failed_tests:
            body += [span(line, FAINT) for line in text.last_lines.splitlines()]
    if evidence.changed and check is evidence.checks[0]:
        files = files_in_words(evidence.changed, evidence.project)
        body += wrapped(f"Changed since: {files}", width - 4)
    lines = [(), gap(1) + span(mark, FAINT if is_past else style) + heading, *indented(body, 3)]
    return [clipped(line, width - 1, glyphs.ellipsis) for line in lines]
