import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftline.adapters.codecs.messages import Batch, ColumnBatch, Decoder, Rejected
from driftline.adapters.live.journal import pack, unpack
from driftline.core.limits import MAX_MESSAGE_BYTES, MAX_NESTING

DECODER = Decoder("id", "y")
scalars = (
    st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)
values = st.recursive(
    st.none() | scalars,
    lambda parts: st.lists(parts) | st.dictionaries(st.text(), parts),
    max_leaves=6,
)
features = st.dictionaries(
    st.text().filter(lambda name: name not in ("id", "y")), values, max_size=4
)
messages = (
    st.dictionaries(st.sampled_from(["id", "y", "x"]), values).map(json.dumps).map(str.encode)
)


@given(features, st.integers() | st.text(min_size=1), st.none() | scalars)
@pytest.mark.slow
def test_an_event_splits_into_row_id_and_label_and_survives_the_journal(row, id, label):
    batch = Batch()
    has_label = DECODER.add_event(batch, json.dumps({**row, "id": id, "y": label}).encode())
    assert has_label == (label is not None)
    assert batch == Batch([row], [id], *[[part] * has_label for part in (id, label, 1)])
    assert repr(unpack(pack(batch, []))[0]) == repr(batch)


@given(st.binary() | messages, st.integers(0, 60), st.binary(max_size=2), st.none() | st.binary())
def test_any_bytes_are_taken_whole_or_rejected_with_a_reason(message, place, noise, key):
    for add in (DECODER.add_event, DECODER.add_label):
        batch = Batch()
        try:
            add(batch, message[:place] + noise + message[place:], key)
        except Rejected as error:
            assert len(str(error).splitlines()) == 1
            assert batch == Batch()
        else:
            assert len(batch.rows) == len(batch.ids)
            assert len(batch.labels) == len(batch.label_ids) == len(batch.after)
            assert batch.rows or batch.labels


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (None, "tombstone"),
        (b'{"id": 1}{"id": 2}', "not valid JSON"),
        (b'{"id": 1, "x": 1e999}', "not valid JSON"),
        (b"[1]", "not a JSON object"),
        (b'{"x": 1}', "'id': is missing"),
        (b'{"id": true}', "text or a whole number"),
        (b'{"id": ""}', "characters"),
        (b'{"id": 1, "y": [1]}', "'y': must be"),
        (b" " * MAX_MESSAGE_BYTES + b"{}", "the limit is"),
        (b"[" * 500_000, "nested"),
    ],
    ids=range(10),
)
def test_a_rejection_says_why(message, reason):
    with pytest.raises(Rejected, match=reason):
        DECODER.add_event(Batch(), message)


def test_nesting_is_refused_just_past_the_limit_whatever_the_text_holds():
    def nested(depth):
        return b'{"id": "[[{{", "x": %s}' % (b"[" * (depth - 1) + b"]" * (depth - 1))

    DECODER.add_event(Batch(), nested(MAX_NESTING))
    with pytest.raises(Rejected, match="nested"):
        DECODER.add_event(Batch(), nested(MAX_NESTING + 1))


def test_a_huge_integer_survives_the_journal():
    for batch in Batch([{"x": 10**30}], [2**64]), ColumnBatch({"x": [10**30]}, [1], [], [], []):
        assert unpack(pack(batch, []))[0] == batch


def test_the_key_stands_in_for_a_missing_id():
    batch = Batch()
    DECODER.add_event(batch, b'{"x": 1}', b"k")
    DECODER.add_event(batch, b'{"id": 5}', b"k")
    DECODER.add_label(batch, b'{"y": false}', b"k")
    assert batch == Batch([{"x": 1}, {}], ["k", 5], ["k"], [False], [2])


def test_dots_reach_into_nested_objects():
    batch, decoder = Batch(), Decoder("meta.id", "out.come.y")
    decoder.add_event(batch, b'{"meta": {"id": 1, "x": 2}, "out.come": {"y": 0}}')
    decoder.add_label(batch, b'{"meta.id": 2, "out": {"come": {"y": 1}}}')
    assert batch == Batch([{"meta": {"x": 2}, "out.come": {}}], [1], [1, 2], [0, 1], [1, 1])
