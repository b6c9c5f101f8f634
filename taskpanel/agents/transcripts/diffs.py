"""Makes the `diff` of a `FileEdited` event from what a vendor recorded."""

import re

# An empty diff means that none was recorded, so a new, empty file has this one.
EMPTY_FILE = "@@ -0,0 +0,0 @@\n"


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
    end = "\n" if content.endswith("\n") else "\n\\ No newline at end of file\n"
    return "\n".join([header, *(sign + line for line in lines)]) + end


def with_lines_of(diff: str, before: str, after: str) -> str:
    """Returns the diff with each line indented as it is in the file's text `before` or `after`."""
    old, new = before.split("\n"), after.split("\n")
    old_index = new_index = 0
    lines = []
    for line in diff.split("\n"):
        sign, text = line[:1], line[1:]
        if header := re.match(r"@@ -(\d{1,9})\S* \+(\d{1,9})", line):
            old_index, new_index = int(header[1]) - 1, int(header[2]) - 1
        elif sign in (" ", "-", "+"):
            source, index = (new, new_index) if sign == "+" else (old, old_index)
            if 0 <= index < len(source) and source[index].lstrip() == text.lstrip():
                text = source[index]
            if sign != "+":
                old_index += 1
            if sign != "-":
                new_index += 1
        lines.append(sign + text)
    return "\n".join(lines)
