"""Files, processes, git and tmux: one module for each, and no vendor in any."""
