"""Makes the `diff` of a `FileEdited` event from what a vendor recorded."""


def hunks_of(patch: str) -> str:
    """Returns a unified diff of one file without the header lines before its first hunk."""
    start = f"\n{patch}".find("\n@@")
    return patch[start:] if start >= 0 else ""


def whole_file_diff(content: str, sign: str = "+") -> str:
    """Returns the hunk that adds a new file, or with the sign "-", that removes one."""
    lines = content.removesuffix("\n").split("\n") if content else []
    if not lines:
        return ""
    span = f"1,{len(lines)}"
    header = f"@@ -0,0 +{span} @@" if sign == "+" else f"@@ -{span} +0,0 @@"
    end = "\n" if content.endswith("\n") else "\n\\ No newline at end of file\n"
    return "\n".join([header, *(sign + line for line in lines)]) + end
