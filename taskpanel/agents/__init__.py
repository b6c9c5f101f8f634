"""Finds running agents, reads their transcripts and chooses a list, the same for every tool."""
