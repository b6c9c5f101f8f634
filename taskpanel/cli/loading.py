"""Makes imports, which are most of a command's start, as quick as they can be."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_NO_PLUGINS = "PYDANTIC_DISABLE_PLUGINS"


@contextmanager
def loading() -> Iterator[None]:
    # What is imported lives for good, and need never be searched for garbage.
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
