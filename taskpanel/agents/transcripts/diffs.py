"""Makes the `diff` of a `FileEdited` event from what a vendor recorded."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from taskpanel.agents.events import Change

# An empty diff means that none was recorded, so a new, empty file has this one.
EMPTY_FILE = "@@ -0,0 +0,0 @@\n"
# The vendors' words for creating and deleting a file.
CHANGES: dict[str, Change] = {
    **dict.fromkeys(("add", "added", "create"), "created"),
    **dict.fromkeys(("delete", "deleted"), "deleted"),
}
# Some agents record no line numbers.
HUNK_HEADER = r"@@(?: -(\d{1,9})\S* \+(\d{1,9})\S*(?: @@)?)?"

_NO_NEWLINE = "\n\\ No newline at end of file\n"
# A line of a hunk, with the mark that it has no line break.
_HUNK_LINE = r"(?m)^[ +-].*\n(?:\\.*\n)?"
_PATCH_SECTION = r"(?m)^\*\*\* (Add|Update|Delete) File: (.+)\n(?:\*\*\* Move to: (.+)\n)?"


class FileChange(NamedTuple):
    path: str
    diff: str
    change: Change
    moved_from: str


def hunks_of(patch: str) -> str:
    """Returns a unified diff of one file without the header lines before its first hunk."""
    start = f"\n{patch}".find("\n@@")
    return patch[start:] if start >= 0 else ""


def whole_file_diff(content: str, sign: str = "+") -> str:
    """Returns the hunk that adds a new file, or with the sign "-", that removes one."""
    if not content:
        return EMPTY_FILE if sign == "+" else ""
    lines = content.removesuffix("\n").split("\n")
    span = f"1,{len(lines)}"
    header = f"@@ -0,0 +{span} @@" if sign == "+" else f"@@ -{span} +0,0 @@"
    end = "\n" if content.endswith("\n") else _NO_NEWLINE
    return "\n".join([header, *(sign + line for line in lines)]) + end


def difference(before: str, after: str) -> str:
    """Returns the hunks that turn one text of a file into another."""
    from difflib import unified_diff

    old, new = (re.findall(r".*\n|.+", text) for text in (before, after))
    lines = list(unified_diff(old, new))[2:]
    return "".join(each if each.endswith("\n") else each + _NO_NEWLINE for each in lines)


def replacement(old: str, new: str) -> str:
    """Returns the hunks that replace one text with another, at an unknown place in a file."""
    hunks = difference(*(text and text.removesuffix("\n") + "\n" for text in (old, new)))
    return re.sub(r"(?m)^@@.*", "@@", hunks)


def in_patch(patch: str) -> Iterator[FileChange]:
    """Reads the patch format of OpenAI's models, whose hunks have no line numbers."""
    if "*** Begin Patch" not in patch:
        return
    parts = re.split(_PATCH_SECTION, patch.partition("\n*** End Patch")[0] + "\n")[1:]
    for verb, name, moved_to, body in zip(*(parts[each::4] for each in range(4)), strict=True):
        lines = [line for line in body.split("\n")[:-1] if not line.startswith("*** ")]
        if verb == "Add":
            diff = whole_file_diff("".join(f"{line[1:]}\n" for line in lines))
        else:
            diff = "".join(f"{line}\n" for line in lines)
            diff = f"@@\n{diff}" if diff and not diff.startswith("@@") else diff
        change = CHANGES.get(verb.lower(), "updated")
        yield FileChange((moved_to or name).strip(), diff, change, name.strip())


def numbered_lines(diff: str) -> Iterator[tuple[str, int, int]]:
    """Yields each line with its number in the old file and in the new one, or 0 if unknown."""
    old = new = 0
    for line in diff.split("\n"):
        yield line, old, new
        if line.startswith("@@") and (header := re.match(HUNK_HEADER, line)):
            old, new = int(header[1] or 0), int(header[2] or 0)
        elif (sign := line[:1]) in "+- ":
            old += old > 0 and sign != "+"
            new += new > 0 and sign != "-"


def with_lines_of(diff: str, before: str, after: str) -> str:
    """Returns the diff with each line indented as it is in the file's text `before` or `after`."""
    old_lines, new_lines = (dict(enumerate(text.split("\n"), 1)) for text in (before, after))
    lines = []
    for line, old, new in numbered_lines(diff):
        exact = (new_lines.get(new) if line[:1] == "+" else old_lines.get(old)) or line[1:]
        is_same = line.startswith(("+", "-", " ")) and exact.lstrip() == line[1:].lstrip()
        lines.append(line[0] + exact if is_same else line)
    return "\n".join(lines)


def joined_hunks(diffs: Sequence[str]) -> str:
    """Joins a file's edits into one diff, since `git apply` refuses hunks that overlap.

    If an edit does not fit what the earlier ones left, they are all returned as they are.
    """
    if len(diffs) < 2:
        return "".join(diffs)
    # The file as far as the edits show it. Each line has its sign, and an unknown line is "".
    file: list[str] = []
    for hunk in re.split(r"(?m)^(?=@@)", "".join(diffs))[1:]:
        header = re.match(r"@@ -\S+ \+(\d{1,6})(,0)?\b.*\n", hunk)
        if not header:
            return "".join(diffs)
        lines = re.findall(_HUNK_LINE, hunk[header.end() :])
        # A hunk that leaves no line names the line before it.
        before = int(header[1]) - (not header[2])
        kept = [at for at, line in enumerate(file) if line[:1] != "-"]
        missing = max(before + sum(line[0] != "+" for line in lines) - len(kept), 0)
        kept += range(len(file), len(file) + missing)
        file += [""] * missing
        at = kept[before - 1] + 1 if before > 0 else 0
        for line in lines:
            while at < len(file) and file[at][:1] == "-":
                at += 1
            if line[0] == "+":
                file.insert(at, line)
            elif file[at] and file[at][1:] != line[1:]:
                return "".join(diffs)
            elif line[0] == "-" and file[at][:1] == "+":
                del file[at]
                continue
            elif line[0] == "-" or not file[at]:
                file[at] = line
            at += 1
    hunks, old, new = [], 0, 0
    for _, group in groupby(file, bool):
        lines = list(group)
        olds, news = (sum(line[:1] != sign for line in lines) for sign in "+-")
        if min(olds, news) < len(lines):
            hunks += [f"@@ -{old + bool(olds)},{olds} +{new + bool(news)},{news} @@\n", *lines]
        old, new = old + olds, new + news
    return "".join(hunks)
