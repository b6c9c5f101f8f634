"""Tests that need another program skip without it, except in CI."""

import os
import shutil

import pytest


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require(program):
    """The program's path."""
    return shutil.which(program) or unavailable(f"{program} is not installed")
