"""The package as a user gets it, away from the checkout. Its dependencies are the tests' own."""

import shutil
import subprocess
import sys

import pytest

from tests.support.children import ROOT
from tests.support.ledgers import put
from tests.support.platforms import not_on_windows

_PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
_OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation")


def run(*command):
    subprocess.run(command, check=True)


def wheel_of(project):
    run(*_PIP, "wheel", *_OFFLINE, "--wheel-dir", project / "dist", project)
    return next((project / "dist").glob("agent_taskpanel-*.whl"))


def git_url_of(project):
    git = ("git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.com")
    run(*git, "init", "--quiet")
    run(*git, "add", ".")
    run(*git, "commit", "--quiet", "--message", "All")
    return f"git+{project.as_uri()}"


@not_on_windows("pseudo-terminals")
@pytest.mark.parametrize("packaged", [wheel_of, git_url_of])
def test_the_installed_command_runs_the_panel(packaged, start, folder, tmp_path):
    project, target = tmp_path / "project", tmp_path / "target"
    shutil.copytree(ROOT / "taskpanel", project / "taskpanel")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, project)
    run(*_PIP, "install", *_OFFLINE, "--target", target, packaged(project))
    shutil.rmtree(project)
    put(folder, 1)
    panel = start("work", program=[target / "bin" / "taskpanel"], env={"PYTHONPATH": str(target)})
    panel.shows("Task 1")
    assert (target / "taskpanel" / "py.typed").exists()
    assert (target / "taskpanel" / "ui" / "panel.tcss").exists()
