"""All that we know of OpenCode's files."""

KIND = "opencode"
