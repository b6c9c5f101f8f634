"""Times the installed command in a real pty. See docs/performance.md."""
