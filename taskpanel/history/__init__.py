"""What was seen and when, in SQLite."""
