import json

import pytest

from tests.support.engine_rig import Rig
from tests.support.ledgers import put, record


def test_a_half_written_file_keeps_its_last_good_value_with_no_flicker(folder):
    put(folder, 1)
    rig = Rig(folder)
    first = rig.snapshot
    text = json.dumps(record(1, "in_progress"))
    for part in ("", text[:20]):
        rig.write("1.json", part)
        rig.advance(0.01)
        assert rig.snapshot is first
    rig.write("1.json", text)
    assert rig.statuses == {"1": "in_progress"}
    rig.advance(10)
    assert not any(each.problems for each in rig.published)


@pytest.mark.parametrize(
    ("text", "cause"), [("null", "null"), ("[]", "a list"), ('{"id": "2", "sub', "invalid JSON")]
)
def test_a_file_that_stays_bad_gets_one_notice_and_the_rest_still_shows(folder, text, cause):
    put(folder, 1)
    rig = Rig(folder)
    rig.write("2.json", text)
    rig.advance(0.99)
    assert rig.snapshot.problems == ()
    rig.advance(0.02)
    (problem,) = rig.snapshot.problems
    assert problem.file == "2.json"
    assert cause in problem.reason
    assert rig.statuses == {"1": "pending"}


@pytest.mark.parametrize("cure", [lambda rig: rig.put(2), lambda rig: rig.remove(2)])
def test_the_notice_goes_when_the_file_is_mended_or_removed(folder, cure):
    put(folder, 2).write_text("{")
    rig = Rig(folder)
    rig.advance(2)
    assert rig.snapshot.problems
    cure(rig)
    assert rig.snapshot.problems == ()


def test_a_write_whose_last_event_was_missed_gets_no_notice(folder):
    put(folder, 1)
    rig = Rig(folder)
    rig.write("1.json", "")
    put(folder, 1, "in_progress")
    rig.advance(1)
    assert rig.statuses == {"1": "in_progress"}
    assert not any(each.problems for each in rig.published)


def test_a_list_with_an_unreadable_file_is_not_complete(folder):
    put(folder, 1, "completed")
    rig = Rig(folder)
    assert rig.snapshot.complete
    rig.write("2.json", "")
    assert not rig.snapshot.complete


def test_a_file_in_place_of_the_folder_is_named(folder):
    folder.parent.mkdir(parents=True)
    folder.write_text("")
    rig = Rig(folder)
    rig.advance(1)
    assert [problem.file for problem in rig.snapshot.problems] == ["work/"]
