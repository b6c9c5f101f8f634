"""Reads what an agent changed, for review."""
