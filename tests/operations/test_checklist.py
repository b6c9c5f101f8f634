import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taskpanel.errors import Refused
from taskpanel.operations.checklist import (
    MAX_CHECKLIST_BYTES,
    MAX_ITEMS,
    MAX_LINES,
    Item,
    checklist_text,
    parse_checklist,
)

PLAN = """\
# Release

- [x] Pick a name
- [ ] Write the café's docs
  Keep them short.

  - one page
    - no diary
- [ ] Ship
"""
ITEMS = [
    Item("Pick a name", "", True),
    Item("Write the café's docs", "Keep them short.\n\n- one page\n  - no diary"),
    Item("Ship"),
]


def items(text):
    return parse_checklist(text).items


def subjects(text):
    return [item.subject for item in items(text)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "  \n"])
def test_however_it_was_saved_it_gives_the_same_tasks(encoding, ending):
    assert items(checklist_text(PLAN.replace("\n", ending).encode(encoding))) == ITEMS


def test_text_copied_from_a_web_page_or_a_terminal_is_the_same():
    assert items("-\xa0[\xa0]\xa0a\n\xa0\xa0why") == [Item("a", "why")]
    assert items("".join(f"\x1b[32m{line}\x1b[0m\n" for line in PLAN.splitlines())) == ITEMS


def test_a_quoted_checklist_is_the_same():
    assert items("".join(f"> {line}".rstrip() + "\n" for line in PLAN.splitlines())) == ITEMS


def test_a_list_copied_from_claude_codes_screen():
    assert items("  ⎿  ☒ Read\n     ☐ Fix") == [Item("Read", "", True), Item("Fix")]


def test_a_table_and_a_struck_item_are_left_out_by_their_lines():
    text = "a. One\n1.2. Two\n- ~~Dropped~~\n| Task | Who |\n|---|---|\n"
    assert parse_checklist(text) == ([Item("One"), Item("Two")], [3, 4, 5])


def test_a_checklist_that_is_indented_as_a_whole_is_the_same():
    assert items("".join(f"    {line}" for line in PLAN.splitlines(True))) == ITEMS


@pytest.mark.parametrize(
    "mark",
    [
        *(
            "",
            "- ",
            "* ",
            "+ ",
            "-",
            "• ",
            "– ",
            "-\t",
            "-\xa0",
            "1. ",
            "12) ",
            "(3) ",
            "1.",
            "1、",
        ),
        *("- [ ] ", "- [] ", "-[ ] ", "[ ] ", "* [ ]", "1. [ ] ", "☐ ", "- [-] ", "- [  ] "),
    ],
)
def test_each_way_to_start_an_open_item(mark):
    assert items(f"{mark}Do it\n{mark}Next") == [Item("Do it"), Item("Next")]


@pytest.mark.parametrize("mark", ["- [x] ", "- [X] ", "[x]", "2. [ x] ", "- [✓] ", "✅ ", "☑️ "])
def test_each_way_to_tick_one(mark):
    assert items(f"{mark}Do it") == [Item("Do it", "", True)]


@pytest.mark.parametrize(
    "line",
    [
        *("1.5 is out", "#12 fails", "[x](http://x) moved", "--force is wrong", "*Really* do it"),
        *("2026 budget", "list[int] breaks", "[api] Add a route", "-5 is refused", "Ask this:"),
    ],
)
def test_text_that_only_looks_like_a_mark_stays_whole(line):
    assert subjects(line) == subjects(f"- [ ] {line}") == [line]


@pytest.mark.parametrize(
    "text",
    [
        "## Today\na\n\n\n## Later\nb\n",
        "Today\n=====\na\n\nLater\n---\nb\n***\n",
        "---\ntitle: Plan\ntags:\n- x\n---\n- a\n- b",
        "<!-- one line -->\n- a\n<!--\n- [ ] not now\n-->\n- b\n- [ ]\n-\n",
        "- a\n---\n- b",
        "- a\n - b",
        " 9. a\n10. b",
        "- a\nb",
    ],
)
def test_headings_rules_comments_and_empty_items_are_no_tasks(text):
    assert parse_checklist(text) == ([Item("a"), Item("b")], [])


def test_prose_and_code_beside_a_list_are_left_out_and_named():
    text = "Some words\non the plan.\n\nDo these:\n1. a\n\n```\n- [ ] code\n```\n**Later**\n2. b"
    assert parse_checklist(text) == ([Item("a"), Item("b")], [1, 2, 4, 8, 10])


def test_a_box_under_an_item_is_a_task_and_other_text_is_description():
    text = "- [ ] a\n\t- [x] b\n\t\tof b\n\tof a\n\t```\n\t- [ ] code\n\t```"
    assert items(text) == [Item("a", "of a\n```\n- [ ] code\n```"), Item("b", "of b", True)]


def test_bullets_under_plain_lines_are_their_description():
    assert items("a\n  - why\n\nb") == [Item("a", "- why"), Item("b")]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("café au lait".encode("cp1252"), "not UTF-8"),
        (b"PK\x03\x04\x14\x00\x06\x00", "not text"),
        (b"a" * (MAX_CHECKLIST_BYTES + 1), "at most 1 MiB"),
        (b"a\n" * (MAX_ITEMS + 1), "at most 1,000 items"),
        (b"\n" * (MAX_LINES + 1), "at most 20,000 lines"),
    ],
    ids=["encoding", "binary", "size", "items", "lines"],
)
def test_what_cannot_be_taken_is_refused_with_its_cause(data, cause):
    with pytest.raises(Refused, match=cause):
        items(checklist_text(data))


WORDS = st.from_regex(r"[a-zé漢][a-z\[\]*#:. -]{0,12}[a-z]", fullmatch=True)
PIECES = ["\n", "\r", " ", "\t", "- ", "[x]", "[ ]", "1.", "# ", "```", "---", "<!--", "-->", "a:"]
NOISE = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=40).map("".join)


@given(st.lists(st.builds(Item, WORDS, st.just("") | WORDS, st.booleans()), max_size=8))
def test_items_that_are_written_out_are_read_back(written):
    lines = (f"- [{' x'[done]}] {subject}\n  {about}\n" for subject, about, done in written)
    assert items("".join(lines)) == written


def gives_whole_subjects_or_refuses(data):
    try:
        text = checklist_text(data)
        found = items(text)
    except Refused:
        return
    for item in found:
        assert item.subject.strip() and "\n" not in item.subject
        assert item.subject in text or "\ufeff" in text or "\x1b" in text


ANY_FILE = NOISE.map(str.encode) | st.binary()
test_any_file_gives_whole_subjects_or_is_refused = given(ANY_FILE)(gives_whole_subjects_or_refuses)


@pytest.mark.soak
@settings(max_examples=30_000)
@given(ANY_FILE)
def test_fuzzed_checklists(data):
    gives_whole_subjects_or_refuses(data)
