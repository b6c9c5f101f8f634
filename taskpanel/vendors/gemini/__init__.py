"""Reads Gemini CLI's files."""
