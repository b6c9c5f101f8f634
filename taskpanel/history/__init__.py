"""Stores past task lists and the agents' work on them, in SQLite."""
