"""Turns a session's events, and the changes in its working tree, into evidence of its work."""
