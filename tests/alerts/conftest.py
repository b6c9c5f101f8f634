import pytest


@pytest.fixture(autouse=True)
def unknown_terminal(monkeypatch):
    for name in ("VTE_VERSION", "KONSOLE_VERSION"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm-256color")
