"""Looks at an agent's tmux pane, and sends it the user's keys."""
