"""Defines a task, and a list of tasks with their blockers. Nothing here touches a file."""
