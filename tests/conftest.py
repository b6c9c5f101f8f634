import signal

import pytest
from hypothesis import settings

from tests.support.macos import act_as_macos
from tests.support.platforms import IS_WINDOWS, skip_what_is_missing
from tests.support.scratch import paths_outside, use_scratch_home

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A job started in the background ignores SIGINT, and so would every process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--as-macos", action="store_true", help="use the code that macOS would run")


@pytest.fixture(scope="session", autouse=True)
def _scratch_session(tmp_path_factory):
    """Stops the whole run, before any test, if taskpanel would use a folder of the real user."""
    path = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        use_scratch_home(patch, path)
        if outside := paths_outside(path):
            pytest.exit(f"These paths are outside the tests' scratch folder: {outside}", 3)
        yield


@pytest.fixture(autouse=True)
def _platform(request, monkeypatch):
    if IS_WINDOWS:
        skip_what_is_missing(monkeypatch)
    if request.config.getoption("--as-macos"):
        if request.node.get_closest_marker("own_platform"):
            pytest.skip("it tests one platform's own code")
        act_as_macos(monkeypatch)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A scratch home for every test and the processes it starts, so none can reach a real one."""
    path = tmp_path / "home"
    path.mkdir()
    use_scratch_home(monkeypatch, path)
    return path


@pytest.fixture
def config(home):
    """The agent's config folder. It does not exist until something is put there."""
    return home / ".claude"


@pytest.fixture
def folder(config):
    """The folder of the list called `work`. It does not exist until something is put there."""
    return config / "tasks" / "work"
