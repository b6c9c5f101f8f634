"""The model: a task, and a list of them with its blockers. No files."""
