"""Finds, reads, locks and writes ledgers: Claude Code's folders with one file for each task."""
