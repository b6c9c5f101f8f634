"""Reads OpenCode's files."""

KIND = "opencode"
