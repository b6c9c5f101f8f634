"""All that we know of Claude Code's files."""
