"""Says why a test cannot run on Windows, and tells Wine's own gaps apart from those."""

import ctypes
import os
import signal
import subprocess
import sys
import sysconfig
import time

import pytest

IS_WINDOWS = sys.platform == "win32"
IS_WINE = IS_WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")
TASKPANEL = os.path.join(sysconfig.get_path("scripts"), "taskpanel" + ".exe" * IS_WINDOWS)


def not_on_windows(lacks):
    return pytest.mark.skipif(IS_WINDOWS, reason=f"Windows has no {lacks}")


def skip_on_windows(lacks):
    if IS_WINDOWS:
        pytest.skip(f"Windows has no {lacks}", allow_module_level=True)


def not_under_wine(gap):
    """Marks a test that should pass on a real Windows."""
    return pytest.mark.skipif(IS_WINE, reason=f"A gap in Wine: {gap}")


def native(text):
    """Returns a text that holds paths as this system spells them."""
    return text.replace("/", os.sep)


def signals(*names):
    """Returns those of the named signals that this system has."""
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


def apply_time_zone():
    """Makes this process follow `TZ`. Windows takes only three letters and an offset, as UTC+2."""
    (ctypes.cdll.ucrtbase._tzset if IS_WINDOWS else time.tzset)()


def make_fifo(path):
    skip_on_windows("FIFOs")
    os.mkfifo(path)


def skip_what_is_missing(monkeypatch):
    """On Windows, skips a test at the moment that it needs a link or a command that is missing."""
    symlink, start = os.symlink, subprocess.Popen.__init__

    def link_or_skip(target, link, *arguments, **options):
        # pytest itself links to its newest scratch folder, and can do without.
        if str(link).endswith("current"):
            return
        if IS_WINE:
            pytest.skip("A gap in Wine: it makes no symbolic links")
        try:
            symlink(target, link, *arguments, **options)
        except OSError:
            skip_on_windows("symbolic links outside its developer mode")

    def start_or_skip(process, command, *arguments, **options):
        if command[0] == TASKPANEL and not os.path.exists(TASKPANEL):
            pytest.skip("taskpanel.exe is not installed: install the project with pip")
        # Without this variable, a child would write to the real user's history.
        assert "TASKPANEL_STATE_DIR" in (options.get("env") or os.environ)
        start(process, command, *arguments, **options)

    monkeypatch.setattr(os, "symlink", link_or_skip)
    monkeypatch.setattr(subprocess.Popen, "__init__", start_or_skip)
