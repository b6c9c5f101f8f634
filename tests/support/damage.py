"""Recorded JSON with some of its values swapped for any others."""

from contextlib import suppress

from hypothesis import strategies as st

from taskpanel.errors import Unreadable

_ODD = st.sampled_from(["", "..", "a/b", "\0", "\ud800", "0001-01-01T00:00:00Z", 10**30, -1])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | _ODD,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=3,
)


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])


def damage(data, records):
    """Changes `records` in place, drawing from hypothesis's `data`."""
    places = list(_places(records))
    for index in data.draw(st.lists(st.integers(0, len(places) - 1), min_size=1, max_size=25)):
        holder, key = places[index]
        holder[key] = data.draw(VALUES)
    return records


def read_everything(provider):
    """Every call of a provider. Gives the states, tasks and entries that came back."""
    scan = provider.scan()
    lists = [*provider.lists(), *provider.lists_by_id(""), *provider.lists_of_project("project")]
    sources = [provider.open(each.ref) for each in [*lists, *(a.list for a in scan.agents)]]
    tasks = [each.task for source in sources for each in source.read(source.names()).seen]
    list(provider.findings())
    passages = []
    for each in provider.transcripts():
        with suppress(Unreadable):
            passages += provider.events(each, None)
    return [a.state for a in scan.agents], tasks, [e for p in passages for e in p.events]


def assert_sound(provider):
    states, tasks, entries = read_everything(provider)
    assert set(states) <= {"working", "waiting", "idle", "unknown"}
    assert all(isinstance(task.subject, str) and task.id for task in tasks)
    assert all(isinstance(entry.id, str) and entry.at > 0 for entry in entries)
