"""Loads the settings from the file, the environment and the flags. The later source wins."""
