"""What else the agent leaves on disk: running sessions, teams and TodoWrite."""
