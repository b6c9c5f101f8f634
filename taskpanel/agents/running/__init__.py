"""Finds the agents that are running, and the session that each is in."""
