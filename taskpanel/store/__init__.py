"""Keeps immutable snapshots of the lists and the agents up to date, off the UI thread."""
