"""Chooses the list to show."""
