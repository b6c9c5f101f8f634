import os

import pytest

from tests.cli.conftest import project, run  # noqa: F401 (fixtures)
from tests.support.hosts import Hosts
from tests.support.platforms import skip_on_windows


@pytest.fixture(autouse=True)
def hosts(tmp_path, home, monkeypatch):
    """Every test has the stand-ins first on PATH, so that none can reach a real host."""
    skip_on_windows("links to remotes in taskpanel")
    hosts = Hosts(tmp_path / "hosts", home)
    monkeypatch.setenv("PATH", hosts.path, prepend=os.pathsep)
    return hosts
