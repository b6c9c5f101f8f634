import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.scratch import paths_outside


@pytest.mark.parametrize("variable", ["TASKPANEL_STATE_DIR", "XDG_CONFIG_HOME", "CODEX_HOME"])
def test_a_folder_outside_the_scratch_home_is_named(monkeypatch, home, tmp_path, variable):
    assert paths_outside(home) == []
    monkeypatch.setenv(variable, str(tmp_path / "real"))
    (found,) = paths_outside(home)
    assert Path(found).is_relative_to(tmp_path / "real")


def test_no_test_runs_if_the_state_folder_ignores_the_scratch_home(tmp_path):
    (tmp_path / "stubborn.py").write_text(
        "from taskpanel.system import files\n"
        f"files.state_path = lambda name: files.Path({str(tmp_path / 'real')!r}, name)\n"
    )
    root = Path(__file__).parents[1]
    options = ["-p", "stubborn", "-p", "no:cacheprovider", "-k", "is_named"]
    ran = subprocess.run(
        [sys.executable, "-m", "pytest", *options, __file__],
        cwd=root,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 3
    assert "outside the tests' scratch folder" in ran.stdout
    assert "passed" not in ran.stdout
