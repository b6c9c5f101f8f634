import pytest

from taskpanel.system import json_lines
from tests.support.agent_files import processes


@pytest.fixture
def project(tmp_path):
    path = tmp_path / "my_app.v2"
    path.mkdir()
    return path


@pytest.fixture
def spawn():
    with processes() as start:
        yield start


@pytest.fixture
def bytes_read(monkeypatch):
    """A function that gives the bytes read from transcripts since it was last called."""
    sizes = []
    read_at = json_lines._read_at

    def counting(*arguments):
        data = read_at(*arguments)
        sizes.append(len(data))
        return data

    def take():
        total = sum(sizes)
        sizes.clear()
        return total

    monkeypatch.setattr(json_lines, "_read_at", counting)
    return take
