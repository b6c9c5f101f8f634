"""Keeps one immutable snapshot of a list up to date, off the UI thread."""
