"""File events: one watcher for any number of folders."""
