import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from taskpanel.errors import Unreadable
from taskpanel.ledger.faults import why_agent_ignores
from taskpanel.ledger.format import decode, encode, quick_decoder
from taskpanel.system.records import MAX_NESTING
from tests.support.ledgers import record

CLEAN = record(1, "in_progress", subject="修复 list[str] 🚀", owner="alice", blockedBy=["2"])
TEXT = json.dumps(CLEAN, indent=2, ensure_ascii=False)


def as_bytes(value):
    return json.dumps(value).encode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_from_another_editor_reads_as_the_clean_one(encoding, newline):
    assert decode(f"{TEXT}\n".replace("\n", newline).encode(encoding)).to_dict() == CLEAN


@pytest.mark.parametrize("status", ["IN_PROGRESS", "In Progress", "in-progress", "inProgress"])
def test_a_status_reads_in_any_letter_case(status):
    assert decode(as_bytes(CLEAN | {"status": status})).to_dict() == CLEAN


def test_a_lookalike_task_reads_into_the_agents_shape():
    loose = {"id": 3, "Subject": "x", "status": "open", "owner": None, "blocked_by": [1, 2], "k": 1}
    assert decode(as_bytes(loose)).to_dict() == record(3, subject="x", blockedBy=["1", "2"], k=1)


def test_a_second_spelling_beside_the_real_key_is_only_an_unknown_key():
    both = record(1, blockedBy=["2"], blocked_by=["9"])
    task = decode(as_bytes(both))
    assert task.blocked_by == ("2",)
    assert task.to_dict() == both


@pytest.mark.parametrize("key", ["subject", "description", "activeForm", "owner", "unknown"])
def test_half_an_emoji_is_read_and_written_back_as_an_escape(key):
    cut = record(1, **{key: "cut \ud83d"})
    written = encode(decode(as_bytes(cut)))
    assert rb"cut \ud83d" in written
    assert json.loads(written.decode("utf-8")) == cut


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "the file is empty"),
        (b" \r\n", "the file is empty"),
        (b"null", "holds null, not a task"),
        (b"[]", "holds a list, not a task"),
        (b"7", "holds a number, not a task"),
        (b'{\n"id": "1", "subj', "invalid JSON at line 2"),
        (b'{"subject": "caf\xe9"}', "not UTF-8"),
        (b'{"id": "1", "status": "pending"}', "has no subject"),
        (b'{"n": NaN}', "NaN is not a number"),
        (b'{"n": 1e999}', "1e999 is not a number"),
        pytest.param(b"9" * 5000, "invalid JSON", id="endless number"),
        pytest.param(b"[" * 200_000, "nested more than 64 deep", id="endless nesting"),
        (as_bytes(record(1, "paused")), "unknown status 'paused'"),
        (as_bytes(record(1, blockedBy="2")), "blockedBy has the wrong type"),
    ],
)
def test_a_refusal_names_its_cause(data, reason):
    with pytest.raises(Unreadable, match=reason):
        decode(data)


def test_nesting_is_read_up_to_the_limit_and_no_further():
    def nested(depth):
        return as_bytes(record(1, deep=json.loads("[" * (depth - 1) + "]" * (depth - 1))))

    assert decode(nested(MAX_NESTING)).id == "1"
    with pytest.raises(Unreadable, match="nested more than"):
        decode(nested(MAX_NESTING + 1))


@pytest.mark.parametrize(
    ("status", "active_form", "label"),
    [
        ("in_progress", "Running", "Running"),
        ("in_progress", None, "Task 1"),
        ("in_progress", " ", "Task 1"),
        ("pending", "Running", "Task 1"),
    ],
)
def test_a_task_goes_by_its_active_form_only_while_it_runs(status, active_form, label):
    assert decode(as_bytes(record(1, status, activeForm=active_form))).label == label


texts = st.text(st.characters() | st.sampled_from('\ud83d\x1b\\"\n'), max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
keys = st.sampled_from([*CLEAN, "activeForm", "metadata", "active_form", "blocked_by", "ID"])
odd_tasks = st.dictionaries(keys | texts, values, max_size=3).map(lambda odd: as_bytes(CLEAN | odd))
damaged_tasks = st.builds(
    lambda at, noise: TEXT.encode()[:at] + noise + TEXT.encode()[at + 1 :],
    st.integers(0, len(TEXT)),
    st.binary(max_size=3),
)


any_file = odd_tasks | damaged_tasks | values.map(as_bytes) | st.binary()


@given(any_file)
@example(as_bytes(CLEAN | {"activeForm": None, "active_form": None}))
@example(as_bytes(CLEAN | {"activeForm": None, "active_form": []}))
def test_any_bytes_are_refused_with_a_reason_or_become_a_task_that_the_agent_accepts(data):
    check_decoding(data)


@pytest.mark.soak
@settings(max_examples=10_000)
@given(any_file)
def test_fuzzed_task_files(data):
    check_decoding(data)


def check_decoding(data):
    try:
        task = decode(data)
    except Unreadable as refusal:
        assert str(refusal)
    else:
        assert decode(encode(task)) == task
        assert why_agent_ignores("1.json", encode(task)) is None


def outcome(parse, data):
    try:
        return parse(data)
    except Unreadable as error:
        return str(error)


@pytest.mark.parametrize("key", [*CLEAN, "activeForm", "metadata", "blocked_by", "unknown"])
def test_the_quick_decoder_reads_and_refuses_what_the_plain_one_does(key):
    values = [None, 1, 1.5, True, "", "open", "completed", "\ud83d", ["1"], [1], [None], {"a": 1}]
    files = [as_bytes(CLEAN | {key: value}) for value in values]
    files += [as_bytes({k: v for k, v in CLEAN.items() if k != key}), b"", b"[" * 100_000]
    files += [TEXT.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16")]
    for data in [*files, TEXT.encode().replace(b"alice", b"\xff"), TEXT.encode()[:-1]]:
        assert outcome(quick_decoder(), data) == outcome(decode, data)
