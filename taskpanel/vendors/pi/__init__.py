"""Reads the files of the Pi coding agent, which keeps no plan."""
