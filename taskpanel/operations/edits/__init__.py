"""Changes the tasks of a list, and records each change."""
