"""Speeds up imports, which take most of a command's time to start."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_NO_PLUGINS = "PYDANTIC_DISABLE_PLUGINS"


@contextmanager
def loading() -> Iterator[None]:
    # Imported objects live until the exit, so collecting garbage among them is wasted time.
    gc.disable()
    # pydantic would open every installed package's metadata in search of plugins.
    usual = os.environ.get(_NO_PLUGINS)
    os.environ[_NO_PLUGINS] = usual or "__all__"
    try:
        yield
    finally:
        # The agent that `beside` starts must not inherit it.
        if not usual:
            del os.environ[_NO_PLUGINS]
        gc.freeze()
        # At the default of 700, a long list would be searched over and over as it is read.
        gc.set_threshold(20_000)
        gc.enable()
