"""Reads an agent's transcripts into events, turns and plans."""
