import json
import os
from pathlib import Path
from typing import NamedTuple

import pytest

from taskpanel.cli import main
from tests.support.terminal import TASKPANEL
from tests.support.tmux import private_tmux


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The current folder, with the installed command first on PATH."""
    path = tmp_path / "project"
    path.mkdir()
    monkeypatch.chdir(path)
    monkeypatch.setenv("PATH", str(Path(TASKPANEL).parent), prepend=os.pathsep)
    return path


@pytest.fixture
def run(capsys):
    """Runs a command line in this process."""

    def run(*arguments):
        try:
            status = main([str(each) for each in arguments])
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def tmux(monkeypatch):
    with private_tmux(monkeypatch) as tmux:
        yield tmux
