"""The values of a review: each file's diff, what git says of the work, and the user's comments."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.registry import TOOLS
from taskpanel.agents.transcripts.diffs import HUNK_HEADER, numbered_lines
from taskpanel.text import clean

_LONGEST_QUOTE = 200


class FileDiff(NamedTuple):
    name: str
    """The file's path from the top of its working tree, or its absolute path if it is outside."""
    hunks: str = ""
    """The hunks to read. Those of several recorded edits follow one another."""
    remarks: tuple[str, ...] = ()
    """What the hunks do not show, such as "new" or "binary or very large"."""
    patch: str = ""
    """The text for `git apply`, or "" if the file has no place in a patch."""
    old_name: str = ""
    """Its name before it was moved."""
    sharers: tuple[str, ...] = ()
    """The names of the other running agents that have changed it too."""

    @property
    def all_remarks(self) -> str:
        moved = [f"moved from {self.old_name}"] * bool(self.old_name)
        shared = [f"also changed by {' and '.join(self.sharers)}"] * bool(self.sharers)
        return ", ".join([*moved, *self.remarks, *shared])

    @property
    def counts(self) -> tuple[int, int]:
        """How many lines were added, and how many removed."""
        return self.hunks.count("\n+"), self.hunks.count("\n-")


def size_of(files: Sequence[FileDiff]) -> tuple[int, int]:
    """Counts the added and the removed lines."""
    counts = [each.counts for each in files]
    return sum(added for added, _ in counts), sum(removed for _, removed in counts)


class NetSize(NamedTuple):
    files: tuple[str, ...]
    added: int
    removed: int


class Writer(NamedTuple):
    """A session's lead, or one of its teammates."""

    key: str
    """The key of its transcript."""
    teammate: str | None


class GitState(NamedTuple):
    """What git says of a session's work. A field is None where git cannot tell."""

    top: Path | None = None
    start: str | None = None
    """The commit at which the session began, or "" if there was none yet."""
    net: NetSize | None = None
    uncommitted: int | None = None
    unpushed: int | None = None
    pending: frozenset[tuple[str, Writer]] = frozenset()
    """Each uncommitted file, with each of the session's agents that changed it after its commit."""
    shared: tuple[tuple[str, str], ...] = ()
    """Each file in `pending` that another agent also left uncommitted, with that agent's name."""

    @property
    def shared_files(self) -> list[str]:
        return list(dict.fromkeys(path for path, _ in self.shared))

    @property
    def landing(self) -> list[str]:
        """Says what is not yet committed or pushed, as in "2 uncommitted" and "1 unpushed"."""
        counts = {"uncommitted": self.uncommitted, "unpushed": self.unpushed}
        return [f"{count} {word}" for word, count in counts.items() if count]


class DiffLine(NamedTuple):
    file: str
    sign: str
    """A line of the file has "+", "-" or " ". A file's heading has "", and any other line "@"."""
    number: int
    """Its number in the new file, or in the old one if it was removed. It is 0 if unknown."""
    text: str

    @property
    def place(self) -> str:
        return f"{self.file}:{self.number}" if self.number else self.file


Comments = dict[DiffLine, str]
"""The user's words, by the line that they are about."""


def diff_lines(file: FileDiff) -> list[DiffLine]:
    """Returns a file's heading, and then the numbered lines of its hunks."""
    lines = [DiffLine(file.name, "", 0, "")]
    for line, old, new in list(numbered_lines(file.hunks))[:-1]:
        sign, text = line[:1] or " ", line[1:].removesuffix("\r")
        if sign in "+- ":
            lines.append(DiffLine(file.name, sign, old if sign == "-" else new, text))
        elif len(lines) > 1:
            remark = re.sub(HUNK_HEADER, "", line, count=1) if sign == "@" else text
            lines.append(DiffLine(file.name, "@", 0, remark.strip()))
    return lines


def placed(comments: Mapping[DiffLine, str], lines: Sequence[DiffLine]) -> Comments:
    """Moves each comment to the nearest line with the same text, as the file may have changed."""
    result: Comments = {}
    for old, words in comments.items():
        alike = (e for e in lines if e.text == old.text and e[:2] == old[:2] and e not in result)
        free = (each for each in alike if each == old or each not in comments)
        result[min(free, key=lambda each: abs(each.number - old.number), default=old)] = words
    return result


def code_span(text: str) -> str:
    """Quotes text for a message to an agent, which would otherwise expand an `@path` in it."""
    spans = []
    # Claude Code expands one after a space even in a code span, so each begins a span of its own.
    for part in re.split(r"(?:\s+|(?<=[、。！？]))(?=@)", clean(text).strip()):
        fence = "`" * (max(map(len, re.findall("`+", part)), default=0) + 1)
        spans.append(fence + " " * part.startswith("`") + part + " " * part.endswith("`") + fence)
    return " ".join(spans)


def quoted_for(kind: str, message: str) -> str:
    """Adapts the code spans of a message that we filled in to the tool that will get it."""
    if kind not in TOOLS or not TOOLS[kind].escapes_mentions:
        return message
    return re.sub(r"(`+).+?\1", lambda span: span[0].replace("@", "\\@"), message)


def comment_text(line: DiffLine, words: str) -> str:
    text = line.text.strip()
    quote = code_span(text[:_LONGEST_QUOTE] + "..." * (len(text) > _LONGEST_QUOTE)) if text else ""
    parts = code_span(line.place), "(removed)" * (line.sign == "-"), quote
    return f"{' '.join(filter(None, parts))}\n{clean(words)}"


def comments_message(comments: Mapping[DiffLine, str]) -> str:
    """Returns the message with every comment, in the order of the files, or "" if there is none."""
    ordered = sorted(comments, key=lambda line: (line.file, line.number))
    parts = [comment_text(line, comments[line]) for line in ordered]
    return "\n\n".join(["Please address these review comments:", *parts]) if parts else ""


def failure_message(failures: Iterable[tuple[str, Sequence[str]]]) -> str:
    """Returns the start of a message about failed commands, each with its failed tests."""
    return "".join(
        f"The command {code_span(command)} failed.\n"
        + (f"Failed tests: {', '.join(map(code_span, tests))}\n" if tests else "")
        for command, tests in dict(failures).items()
    )
