import math

import pytest
from rich.cells import cell_len

from taskpanel.layout.chrome import header, progress_bar
from taskpanel.layout.glyphs import ASCII, UNICODE
from taskpanel.layout.line import plain
from taskpanel.layout.listing import Listing
from taskpanel.layout.rows import Ages, paint_rows
from taskpanel.layout.styles import SPINNING, OwnerColors
from tests.layout.tables import look, painted, table_of, waiting
from tests.support.ledgers import record

RUNNING = record(1, "in_progress", activeForm="Writing the refresh", owner="api")


def rows_of(*found, later=()):
    return Listing(table_of(*found, later=later), 99)


@pytest.mark.parametrize("active_form", [None, "", " "])
def test_a_running_task_with_no_active_form_shows_its_subject(active_form):
    assert painted(rows_of(record(1, "in_progress", activeForm=active_form)), 30) == [" ⠋ 1 Task 1"]


@pytest.mark.parametrize("subject", ["fix list[str]", "fix [/api] route", "[WIP] x", ":smile: \\["])
def test_subjects_are_shown_to_the_letter(subject):
    assert painted(rows_of(record(1, subject=subject)), 40) == [f" ○ 1 {subject}"]


def test_escapes_and_reordering_marks_never_reach_the_terminal():
    rows = rows_of(record(1, subject="a\x1b[2Jb\x9bc\u202ed\ne\ud83d"))
    assert painted(rows, 40) == [" ○ 1 a[2Jbcd e\ufffd"]


@pytest.mark.parametrize("width", [20, 21])
def test_wide_characters_are_cut_on_a_cell_boundary(width):
    rows = rows_of(record(1, subject="修复登录页面的会话超时问题"))
    assert painted(rows, width) == [" ○ 1 修复登录页面" + ("的…" if width == 21 else "…")]


def test_columns_stay_aligned_beside_wide_characters():
    subjects = ("修复登录页面的会话超时问题" * 2, "x修复登录页面的会话超时问题" * 2, "short")
    rows = rows_of(*(record(n, subject=text, owner="qa") for n, text in enumerate(subjects)))
    assert {cell_len(line.partition("@")[0]) for line in painted(rows, 40)} == {36}


def test_a_narrowing_pane_drops_the_age_then_the_owner_and_keeps_the_text():
    rows = rows_of(later=[RUNNING])
    assert painted(rows, 48)[0].split()[2:] == ["Writing", "the", "refresh", "@api", "2m"]
    assert painted(rows, 40)[0].split()[2:] == ["Writing", "the", "refresh", "@api"]
    assert painted(rows, 30)[0].split()[2:] == ["Writing", "the", "refresh"]


def test_an_age_whose_start_was_not_seen_is_only_a_lower_bound():
    assert painted(rows_of(RUNNING), 48, wall=3600)[0].endswith(" 1h+")


def test_a_task_whose_agent_is_gone_keeps_its_age_and_stops_spinning():
    rows = rows_of(later=[RUNNING])
    (line,) = paint_rows(rows.window(0, 1), 60, look(wall=3600, state="gone"), None)
    assert " ".join(plain(line).split()) == "! 1 Writing the refresh agent gone @api 1h"
    assert all(segment.style is not SPINNING for segment in line)


@pytest.mark.parametrize(
    ("state", "mark"), [("working", "⠋"), ("waiting", "▲"), ("idle", "▸"), ("unknown", "▸")]
)
def test_only_work_that_is_going_on_spins(state, mark):
    (line,) = paint_rows(rows_of(RUNNING).window(0, 1), 60, look(state=state), None)
    assert plain(line)[1] == mark
    assert any(segment.style is SPINNING for segment in line) == (state == "working")


def test_a_task_that_was_set_aside_says_so_and_is_counted_apart():
    rows = rows_of(record(1, otherStatus="cancelled"), record(2))
    assert painted(rows, 40)[0].split() == ["-", "1", "Task", "1", "cancelled"]
    assert rows.hidden([], 60) == "2 more: 1 pending, 1 set aside"


@pytest.mark.parametrize(("ages", "holds"), [([], math.inf), ([3, 500], 1), ([100, 130], 20)])
def test_a_frame_knows_how_long_its_ages_hold(ages, holds):
    age = Ages(1000.0)
    for each in ages:
        age(1000.0 - each)
    assert age.valid_for == holds


def test_a_narrowing_header_drops_whole_names_from_the_end():
    names = ["fix-login", "shop", "auth-rework"]
    shown = [
        plain(header(names, "", 1, 2, w, UNICODE)).split("1/2")[0].strip() for w in (60, 30, 24)
    ]
    assert shown == ["fix-login · shop · auth-rework", "fix-login · shop", "fix-login"]


def test_only_blockers_that_exist_and_are_unfinished_are_named():
    rows = rows_of(record(1, "completed"), record(2), waiting(3, 1, 2, 99), waiting(4, 1, 99))
    assert [line.split() for line in painted(rows, 48)[2:]] == [
        ["◌", "3", "Task", "3", "blocked", "by", "2"],
        ["○", "4", "Task", "4"],
    ]


def test_completed_rows_recede():
    rows = rows_of(record(1, "completed"), record(2))
    done, pending = paint_rows(rows.window(0, 2), 40, look(), None)
    assert done[-1].style.dim
    assert not pending[-1].style.dim


@pytest.mark.parametrize("glyphs", [UNICODE, ASCII])
def test_each_status_has_its_own_mark_one_cell_wide(glyphs):
    marks = [
        glyphs.done,
        glyphs.ready,
        glyphs.blocked,
        glyphs.running,
        glyphs.calling,
        *glyphs.spinner,
    ]
    assert len(set(marks)) == len(marks)
    assert set(map(cell_len, marks)) == {1}


def test_the_bar_is_full_only_when_all_is_done_and_empty_only_when_nothing_is():
    bars = [plain(progress_bar(done, 100, 4, ASCII)) for done in (0, 1, 99, 100)]
    assert bars == ["----", "=---", "===-", "===="]


def test_a_warning_in_the_header_outlasts_a_long_name_and_the_bar():
    line = plain(header(["7c9e6679-7425-40de-944b-e07fc1f90ae7"], "not live", 3, 12, 30, UNICODE))
    assert line.split() == ["7c9e6679-7425…", "not", "live", "3/12"]


def test_owners_get_the_rosters_colour_or_one_that_nobody_has():
    color_of = OwnerColors({"api": "purple", "qa": "blue", "odd": "no colour"})
    colors = [color_of(name).color.name for name in ("guest", "api", "qa", "odd", "guest")]
    assert colors == ["green", "magenta", "blue", "yellow", "green"]
