import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taskpanel.errors import Refused
from taskpanel.tasks.markdown import (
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
    Item("Pick a name", "", "completed"),
    Item("Write the café's docs", "Keep them short.\n\n- one page\n  - no diary"),
    Item("Ship"),
]


def items(text):
    return [item._replace(line=0) for item in parse_checklist(text).items]


def read(text):
    checklist = parse_checklist(text)
    return items(text), checklist.left_out, checklist.has_other_items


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
    assert items("  ⎿  ☒ Read\n     ☐ Fix") == [Item("Read", "", "completed"), Item("Fix")]


def test_a_table_and_a_struck_item_are_left_out_by_their_lines():
    text = "a. One\n1.2. Two\n- ~~Dropped~~\n| Task | Who |\n|---|---|\n"
    assert read(text) == ([Item("One"), Item("Two")], [3, 4, 5], False)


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
        *("- [ ] ", "- [] ", "-[ ] ", "[ ] ", "* [ ]", "1. [ ] ", "☐ ", "- [  ] "),
    ],
)
def test_each_way_to_start_an_open_item(mark):
    assert items(f"{mark}Do it\n{mark}Next") == [Item("Do it"), Item("Next")]


@pytest.mark.parametrize("mark", ["- [x] ", "- [X] ", "[x]", "2. [ x] ", "- [✓] ", "✅ ", "☑️ "])
def test_each_way_to_tick_one(mark):
    assert items(f"{mark}Do it") == [Item("Do it", "", "completed")]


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
    assert subjects(text) == ["a", "b"]
    assert [item.description for item in items(text)] == ["", ""]
    assert parse_checklist(text).left_out == []


def test_prose_and_code_beside_a_list_are_left_out_and_named():
    text = "Some words\non the plan.\n\nDo these:\n1. a\n\n```\n- [ ] code\n```\n**Later**\n2. b"
    assert read(text) == ([Item("a"), Item("b")], [1, 2, 4, 8, 10], False)


def test_a_box_under_an_item_is_a_task_and_other_text_is_description():
    text = "- [ ] a\n\t- [x] b\n\t\tof b\n\tof a\n\t```\n\t- [ ] code\n\t```"
    assert items(text) == [Item("a", "of a\n```\n- [ ] code\n```"), Item("b", "of b", "completed")]


def test_bullets_under_plain_lines_are_their_description():
    assert items("a\n  - why\n\nb") == [Item("a", "- why"), Item("b")]


SPEC_KIT = """\
- **[P]**: can run side by side

- [X] T001 Dig
- [ ] T002 Pour

## Notes
- [P] means parallel
- Commit often"""


def test_where_a_text_has_boxes_a_list_with_none_is_left_out():
    expected = [Item("T001 Dig", status="completed"), Item("T002 Pour")]
    assert read(SPEC_KIT) == (expected, [1, 7, 8], True)


def test_every_item_takes_the_lists_that_have_no_boxes_too():
    found = parse_checklist(SPEC_KIT, every_item=True).items
    assert [item.subject for item in found] == [
        *("[P]: can run side by side", "T001 Dig", "T002 Pour"),
        *("[P] means parallel", "Commit often"),
    ]


def test_an_item_with_no_box_that_stands_among_boxes_is_a_task():
    assert subjects("- [ ] a\n- b\n- [x] c\n\n- note") == ["a", "b", "c"]


@pytest.mark.parametrize(
    "around", ["*Goal: a wall.*\n", "- Backend\n  ", "- ✅ It is fast\n\n", "<details>\n"]
)
def test_what_leads_in_to_a_box_is_no_task(around):
    assert subjects(f"{around}- [ ] Dig") == ["Dig"]


@pytest.mark.parametrize("optional", ["*", "\\*"])
def test_kiros_marks_for_in_progress_and_optional(optional):
    text = f"- [-] 2. Walls\n  - [ ]{optional} 2.1 Paint\n    - _Requirements: 4_"
    assert items(text) == [
        Item("2. Walls", status="in_progress"),
        Item("2.1 Paint", "- _Requirements: 4_"),
    ]


def test_steps_with_one_text_are_told_apart_by_their_headings_and_keep_their_bodies():
    text = (
        "### Task 1: Door\n**Files:**\n- Create: a.py\n\n- [ ] **Step 1: Write the test**\n\n"
        "Use a fake.\n\n### Task 2: Roof\n- [ ] **Step 1: Write the test**"
    )
    assert items(text) == [
        Item("Step 1: Write the test (Task 1: Door)", "Use a fake.", section="Task 1: Door"),
        Item("Step 1: Write the test (Task 2: Roof)", section="Task 2: Roof"),
    ]


def test_a_body_that_is_not_indented_keeps_its_code_and_ends_at_a_rule():
    body = "Run:\n\n```sh\n# not a heading\n- [ ] not a task\n```\n\n- it passes"
    assert items(f"- [ ] **Test**\n\n{body}\n\n---\nThe end.") == [Item("Test", body)]


def test_a_note_after_an_ordinary_box_is_not_its_body():
    found = parse_checklist("- [ ] Dig\n\n**Checkpoint**: dug")
    assert found[:3] == ([Item("Dig", line=1)], [3], False)


def test_a_heading_that_recurs_is_named_with_the_one_above_it():
    text = "# Plan\n- [ ] a\n## Door\n### Tests\n- [ ] b\n## Roof\n- [ ] c\n### Tests\n- [ ] d"
    assert [item.section for item in items(text)] == ["", "Door / Tests", "Roof", "Roof / Tests"]


@pytest.mark.parametrize("label", ["Step {}:", "{}.", "Task {} -", "Phase {}:"])
def test_step_headings_are_the_tasks_of_a_plan_with_no_boxes(label):
    first, second = f"{label.format(1)} Measure", f"{label.format(2)} Cache"
    text = (
        f"## Context\n- It is slow\n\n## Work\n### {first}\n- Use perf\n\n### {second} ✅\n\n"
        "## Out of scope\n- Redis"
    )
    assert items(text) == [
        Item(first, "- Use perf", section="Work"),
        Item(second, status="completed", section="Work"),
    ]
    assert subjects(text.replace("## Work\n", "")) == [first, second]


@pytest.mark.parametrize(
    "text",
    [
        "## Files\n- a.py\n\n## Implementation steps\n1. Parse\n2. Print\n\n"
        "## Success criteria\n- ✅ It is fast",
        "## Goal\n1. Go\n## Design\n### 1. Parser\n## Implementation Order\n1. Parse\n2. Print",
        "## 1. Context\n- Slow\n## 2. Steps\n1. Parse\n2. Print\n## 3. Verification\n1. Run it",
        "## Context\nSlow\n## Changes\n### Parse\n- a.py\n### Print\n## Verification steps\n1. Run",
        "## Today\n- Parse\n## Later\n- Print\n## Notes\n- It is slow",
        "# Notes\n## Phase 1\n- Parse\n## Phase 2\n- Print",
    ],
)
def test_the_steps_are_found_among_context_files_and_criteria(text):
    assert subjects(text) == ["Parse", "Print"]


def test_text_after_the_end_of_a_comment_does_not_hide_what_follows():
    assert subjects("- [ ] First\n\n<!-- a\nnote --> more\n\n- [ ] Kept") == ["First", "Kept"]


def test_marks_pasted_from_an_agents_screen_are_statuses():
    pasted = {
        "3.x support": Item("3.x support"),
        "-v flag": Item("-v flag"),
        "◼ Running": Item("Running", status="in_progress"),
        "[•] Running": Item("Running", status="in_progress"),
        "[>] Running": Item("Running", status="in_progress"),
        "└ ✔ Done": Item("Done", status="completed"),
    }
    for line, item in pasted.items():
        assert items(line) == [item]
    assert items("\n".join(pasted)) == list(pasted.values())


@pytest.mark.parametrize("mark", ["- [ ] ", "- ", "1. "])
def test_a_wrapped_item_is_one_task(mark):
    assert subjects(f"{mark}Move the\nold table\n{mark}Ship") == ["Move the old table", "Ship"]


def test_a_long_box_that_is_wrapped_under_itself_keeps_its_whole_subject():
    start = "Move the sessions of every user who signed in this year into the"
    assert items(f"- [ ] {start}\n      new table.\n      Be quick.") == [
        Item(f"{start} new table.", "Be quick.")
    ]


@pytest.mark.parametrize(
    ("line", "subject"),
    [
        ("**T1** Dig **deep**", "T1 Dig deep"),
        ("**Edit `a.py`**: now", "Edit `a.py`: now"),
        ("**步骤：**写测试", "步骤：写测试"),
        *((same, same) for same in ("Lint src/**/a/**/*.py", "f(**a, **b)", "Keep `**x**`")),
    ],
)
def test_a_subject_loses_its_bold_marks_and_no_other_stars(line, subject):
    assert subjects(f"- [ ] {line}") == [subject]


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
BOXES = {"pending": " ", "in_progress": "-", "completed": "x"}
STATUS = st.sampled_from(list(BOXES))
PIECES = ["\n", "\r", " ", "\t", "- ", "[x]", "[ ]", "1.", "# ", "```", "---", "<!--", "-->", "a:"]
NOISE = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=40).map("".join)


@given(
    st.lists(
        st.builds(Item, WORDS, st.just("") | WORDS, STATUS, st.just(""), st.just(0)), max_size=8
    )
)
def test_items_that_are_written_out_are_read_back(written):
    lines = (f"- [{BOXES[status]}] {text}\n  {about}\n" for text, about, status, *_ in written)
    assert items("".join(lines)) == written


def test_a_heading_keeps_the_start_of_a_comment_that_is_never_closed():
    assert [item.subject for item in items("## [x] Escape <!-- too")] == ["Escape <!-- too"]


def gives_whole_subjects_or_refuses(data):
    try:
        text = checklist_text(data)
        found = items(text)
    except Refused:
        return
    for item in found:
        assert item.subject.strip() and "\n" not in item.subject
        assert set(item.subject) <= set(text + " (/)")


ANY_FILE = NOISE.map(str.encode) | st.binary()
test_any_file_gives_whole_subjects_or_is_refused = given(ANY_FILE)(gives_whole_subjects_or_refuses)


@pytest.mark.soak
@settings(max_examples=30_000)
@given(ANY_FILE)
def test_fuzzed_checklists(data):
    gives_whole_subjects_or_refuses(data)


DONE, RUNNING, OPEN = "completed", "in_progress", "pending"
DIG_DONE_POUR_OPEN = [("Dig", DONE), ("Pour", OPEN)]


def statuses(text):
    assert parse_checklist(text).problem is None
    return [(item.subject, item.status) for item in items(text)]


@pytest.mark.parametrize(
    "line",
    [
        *("- [!] Pour", "- [?] Pour", "- [b] Pour", "- [⚠️] Pour", "- [Blocked] Pour"),
        *("- `[ ]` Pour", "- **[ ] Pour**", "- **[ ]** Pour", "- \\[ \\] Pour", "- Pour [ ]"),
        *("### [ ] Pour", "### Pour [ ]", "- ⬜ Pour", "  > - [ ] Pour", "| [ ] | Pour |"),
        *("| Pour | [x] | [ ] |", "### Pour\n**Status:** pending"),
        *("```sh\nmake\n\n- [ ] Pour", "<!-- later\n\n- [ ] Pour"),
    ],
)
def test_whatever_looks_like_an_open_box_is_an_open_task(line):
    assert statuses(f"## A\n- [x] Dig\n\n## B\n{line}") == DIG_DONE_POUR_OPEN


@pytest.mark.parametrize("line", ["[!] 2.1 Pour", "[on hold] 2.1 Pour", "2.1 [ ] Pour"])
def test_a_label_may_stand_on_either_side_of_any_mark(line):
    assert statuses(f"## A\n- [x] Dig\n\n## B\n- {line}") == [("Dig", DONE), ("2.1 Pour", OPEN)]


def test_tags_and_links_under_a_plan_are_no_boxes():
    notes = "- [P] tasks = different files\n- [Story] labels\n- [a](url)\n- [1] A book\n[a]: url"
    assert statuses(f"- [x] Dig\n\n## Notes\n{notes}") == [("Dig", DONE)]


def test_a_fence_inside_a_fence_of_the_same_length_hides_no_step():
    code = "```markdown\n- [ ] an example\n```sh\nmake\n```\n- [ ] another\n```"
    text = f"- [x] Dig\n\n{code}\n\n- [ ] Pour\n\n```\nls\n```\n\n- [ ] Wait"
    assert statuses(text) == [*DIG_DONE_POUR_OPEN, ("Wait", OPEN)]


def test_a_fence_that_lacks_its_end_hides_no_step_before_the_next_block():
    assert statuses("- [x] Dig\n\n```sh\na\n\n- [ ] Pour\n\n```sh\nb\n```") == DIG_DONE_POUR_OPEN


@pytest.mark.parametrize("field", ["**Status:** complete", "**Owner**: Ann", "Status: done"])
def test_a_field_among_boxes_is_no_task(field):
    text = f"### Phase 1\n- [x] Dig\n- [x] Pour\n- {field}"
    assert statuses(text) == [("Dig", DONE), ("Pour", DONE)]


def test_a_heading_with_a_box_is_a_task_and_its_list_is_its_description():
    text = "### [x] Step: Dig\n1. Find a spade\n2. Use it\n\n### [ ] Step: Pour"
    assert items(text) == [
        Item("Step: Dig", "1. Find a spade\n2. Use it", DONE),
        Item("Step: Pour"),
    ]


def test_a_status_may_be_spelt_out():
    text = "## Phases\n- [in_progress] Dig\n- [pending] Pour\n\n## Errors Encountered\n- None yet"
    assert statuses(text) == [("Dig", RUNNING), ("Pour", OPEN)]


@pytest.mark.parametrize(
    ("more", "expected"),
    [("", ["Dig", "Pour"]), ("\n### Phase 2: Go\n- Run", ["Phase 1: Set up", "Phase 2: Go"])],
)
def test_the_steps_are_taken_and_not_the_numbered_components(more, expected):
    text = (
        "## Components\n### 1. Server\n### 2. Page\n"
        "## Implementation Steps\n### Phase 1: Set up\n1. Dig\n2. Pour"
    )
    assert subjects(text + more) == expected


def test_a_box_may_be_wrapped_over_nearly_all_the_lines_allowed():
    assert subjects("- [ ] Dig\n" + "and dig\n" * 19_000) == ["Dig" + " and dig" * 19_000]
