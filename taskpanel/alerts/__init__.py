"""Tells a user who has looked away: by a notification, the bell, the title or a command."""
