"""Locks as another writer holds or leaves them, made without the code under test."""

import os
import time


def hold(target, age=0):
    """Take `target`'s lock as of `age` seconds ago, and return the lock's folder."""
    lock = target.with_name(f"{target.name}.lock")
    lock.mkdir(parents=True, exist_ok=True)
    os.utime(lock, (time.time() - age,) * 2)
    return lock


def litter(folder):
    """The locks and temporary files in a list's folder."""
    return sorted(path.name for path in (*folder.glob("?*.lock"), *folder.glob("*.tmp.*")))
