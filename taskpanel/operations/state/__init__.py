"""Keeps the small files of the state folder."""
