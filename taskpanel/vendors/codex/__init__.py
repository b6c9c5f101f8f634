"""All that we know of Codex's files."""

KIND = "codex"
