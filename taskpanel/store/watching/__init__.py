"""Receives file events, with one watcher for any number of folders."""
