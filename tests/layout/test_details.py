from itertools import chain

import pytest

from taskpanel.layout.details import dependents_of, details
from taskpanel.layout.line import plain
from taskpanel.layout.markdown import MOST_PARSED
from tests.layout.tables import look, table_of, waiting
from tests.support.ledgers import record


def shown(table, task_id="1", width=40):
    dependents = chain.from_iterable(dependents_of(task_id).groups_in(table))
    return details(table, table.get(task_id), dependents, width, look())


def text_of(table, **options):
    return "\n".join(plain(line).strip() for line in shown(table, **options).lines)


def test_a_long_subject_is_readable_whole():
    subject = " ".join(["word"] * 23) + "!"
    assert subject in text_of(table_of(record(1, subject=subject)), width=30).replace("\n", " ")


def test_the_description_is_markdown():
    lines = shown(table_of(record(1, description="A **bold** move\n\n- one"))).lines
    assert [s.text for s in lines[3] if s.style.bold] == ["bold"]
    assert "• one" in [plain(line).strip() for line in lines]


@pytest.mark.parametrize("text", ["Vec<T> and <div>", "<!-- note -->", "a [/b] [red]c", "one\ntwo"])
def test_a_description_loses_no_text(text):
    assert text in text_of(table_of(record(1, description=text)))


def test_a_description_makes_no_live_link_and_no_control_character():
    table = table_of(record(1, description="[here](https://example.com) &#x202e;x"))
    assert "here (https://example.com) x" in text_of(table)
    assert not any(segment.style.link for line in shown(table).lines for segment in line)


def test_a_very_long_description_is_shown_unparsed_to_its_end():
    description = "**a** " * MOST_PARSED + "the end"
    assert "the end" in text_of(table_of(record(1, description=description))).replace("\n", " ")


def test_blockers_and_blocked_tasks_are_links_even_where_only_one_end_is_kept():
    table = table_of(record(1), waiting(2, 1, 99), waiting(3, 2))
    found = shown(table, "2")
    assert list(found.links.values()) == ["1", "3"]
    assert all(f"Task {key}" in plain(found.lines[at]) for at, key in found.links.items())


def test_a_dependent_that_the_task_does_not_name_is_a_link_beside_those_that_it_does():
    table = table_of(record(1, blocks=["2"]), waiting(2, 1), waiting(3, 1))
    assert list(shown(table).links.values()) == ["2", "3"]


def test_only_a_start_that_was_seen_is_given_as_one():
    running = record(1, "in_progress", metadata={"priority": "high", "tags": ["a"]})
    assert "Started" in text_of(table_of(later=[running]))
    unseen = text_of(table_of(running))
    assert "Started" not in unseen
    assert 'priority: high\ntags: ["a"]' in unseen
