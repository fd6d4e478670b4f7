"""Whether a message is served may not depend on the company that it arrives in."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import astuple

from driftline.adapters.codecs.messages import Batch, ColumnBatch, Decoder
from driftline.adapters.kafka.clients.base import Message, Partition
from driftline.adapters.kafka.decoding import decode, one_by_one
from driftline.adapters.kafka.merge import Slice

ODD = [
    None,
    b"{",
    b"[]",
    b'{"id": 1, "x": {"a": 1}}',
    b'{"id": 1, "x": 1, "more": 1}',
    b'{"id": 1, "x": 1, "y": null}',
    b'{"id": true, "x": 1}',
    b'{"id": "", "x": 1}',
    b'{"id": 1, "a\\"b": 1}',
    b'{"x": 1}',
    b'{"id": "", "y": 1}',
    b'{"id": true, "y": 1}',
    b'{"id": 1.5, "y": 1}',
    b'{"id": "text", "y": 1}',
    b'{"id": 1, "y": {}}',
    b'{"id": 1, "y": null}',
    b'{"id": 1, "x": "\xff", "y": 1}',
    b'{"id": "%s", "y": 1}' % (b"i" * 1_001),
    b'{"id": 1, "y": 1, "x": %s}' % (b"[" * 17 + b"]" * 17),
]


@st.composite
def slices(draw):
    spell, inline = draw(st.sampled_from([int, str])), draw(st.sampled_from([{}, {"y": 1}]))
    events = [{"id": spell(n), "x": n / 2, **inline} for n in range(draw(st.integers(0, 3)))]
    labels = [{"id": spell(n), "y": n} for n in range(draw(st.integers(0, 2)))]
    values = [json.dumps(fields).encode() for fields in events + labels]
    if values and draw(st.booleans()):
        values[draw(st.integers(0, len(values) - 1))] = draw(st.sampled_from(ODD))
    messages = [Message(Partition("t", 0), n, 0, b"key", value) for n, value in enumerate(values)]
    after = sorted(draw(st.integers(0, len(events))) for _ in labels)
    return Slice([], messages[: len(events)], messages[len(events) :], after)


@settings(max_examples=500)
@given(slices())
def test_a_slice_decodes_as_its_messages_do_one_by_one(messages):
    decoder = Decoder("id", "y")
    quick, careful = decode(decoder, messages), one_by_one(decoder, messages)
    if isinstance(quick.batch, ColumnBatch):
        names, (_, *rest) = quick.batch.rows, astuple(quick.batch)
        rows = [dict(zip(names, row, strict=True)) for row in zip(*names.values(), strict=True)]
        quick = quick._replace(batch=Batch(rows, *rest))
    assert quick[:3] == careful[:3]
    assert [message for message, _ in quick.rejected] == [m for m, _ in careful.rejected]
