"""Reads Codex's files."""

KIND = "codex"
