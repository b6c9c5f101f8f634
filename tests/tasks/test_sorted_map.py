from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from taskpanel.tasks import sorted_map
from taskpanel.tasks.sorted_map import SortedMap

KEYS = [f"{number:02}" for number in range(30)]
edits = st.dictionaries(st.sampled_from(KEYS), st.none() | st.integers(0, 9))


@given(st.lists(edits, min_size=1, max_size=8), st.integers(0, 32), st.integers(0, 32))
def test_every_version_agrees_with_a_plain_dict_even_after_later_edits(batches, start, count):
    versions = [(SortedMap(), {})]
    # Tiny chunks, so that these few keys split and empty them.
    with patch.object(sorted_map, "_CHUNK", 4):
        for batch in batches:
            actual, model = versions[-1]
            model = {key: value for key, value in (model | batch).items() if value is not None}
            versions.append((actual.edited(batch), model))
    for actual, model in versions:
        order = sorted(model)
        values = [model[key] for key in order]
        assert (list(actual), len(actual)) == (values, len(values))
        assert actual.window(start, count) == values[start : start + count]
        for key in KEYS:
            assert actual.get(key) == model.get(key)
            assert actual.position(key) == (order.index(key) if key in model else None)
