"""A program written against a release's commands keeps working."""

import json
from pathlib import Path

import pytest

from tests.support.platforms import not_on_windows
from tests.support.released import flags_of, results_of
from tests.support.terminal import TASKPANEL

RELEASES = sorted((Path(__file__).parents[1] / "fixtures" / "released").glob("*.json"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def release(request):
    return json.loads(request.param.read_text())


def without_new_keys(new, old):
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: without_new_keys(new[key], old[key]) for key in new if key in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(without_new_keys, new, old))
    return new


def correct_the_deleted_task(run):
    """With no panel open, the first release took a `task delete` for the loss of the list."""
    run["outcome"], run["total"], run["tasks"][0]["deleted"] = "open", 0, True
    # Earlier releases did not record `task create`, and so lacked the exact time.
    run["tasks"][0]["events"][0]["witnessed"] = True


def test_every_flag_is_still_there(release, home):
    now = flags_of(TASKPANEL, home, release["flags"])
    for command, flags in release["flags"].items():
        assert "--config-dir" in flags
        assert set(flags) <= set(now[command]), command


@not_on_windows("recordings: their paths and quoting are those of Linux")
def test_each_line_gives_its_status_and_output_but_for_new_keys(release, home):
    results = results_of(TASKPANEL, home, [each["line"] for each in release["results"]])
    for new, old in zip(results, release["results"], strict=True):
        if new["line"] == "history --json" and len(old["out"]["runs"]) == 1:
            correct_the_deleted_task(old["out"]["runs"][0])
            # Earlier releases missed a plan whose call is not in its transcript.
            assert new["out"]["runs"].pop()["kind"] == "claude"
        assert without_new_keys(new, old) == old
