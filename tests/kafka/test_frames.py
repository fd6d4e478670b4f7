"""The state topic's format, apart from any broker."""

import random

import pytest

from driftline.adapters.kafka import frames
from driftline.adapters.kafka.clients.base import Message, Partition
from driftline.adapters.kafka.frames import Assembler, Frame, Position, cut
from driftline.core.errors import StateError


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(frames, "CHUNK_BYTES", 10)


def frame(kind, sequence, size=25):
    position = Position([("events", 0, sequence)], 1, 1)
    return Frame(kind, sequence, position, random.Random(sequence).randbytes(size))


def assembled(chunks):
    assembler, partition = Assembler(), Partition("state", 0)
    messages = (Message(partition, offset, 0, *chunk) for offset, chunk in enumerate(chunks))
    found = [whole for message in messages for whole in assembler.add(message)]
    assembler.check_complete()
    return found


@pytest.mark.parametrize("size", [1, 9, 10, 11, 30])
def test_frames_of_any_size_come_back_whole(size):
    written = [frame("snapshot", 0, size), frame("entry", 1, size), frame("entry", 2, size)]
    assert assembled(chunk for whole in written for chunk in cut(whole)) == written


def test_entries_amid_a_snapshot_follow_it_and_all_else_is_passed_over():
    snapshot, sixth, seventh = frame("snapshot", 5), frame("entry", 6), frame("entry", 7)
    first, *rest = cut(snapshot)
    leftover, abandoned = list(cut(frame("entry", 3)))[1:], next(cut(frame("snapshot", 4)))
    before = [*leftover, abandoned, *cut(frame("entry", 5))]
    later = list(cut(frame("snapshot", 6)))[:2]
    chunks = [*before, first, *cut(sixth), *rest, *later, *cut(seventh)]
    assert assembled(chunks) == [snapshot, sixth, seventh]


@pytest.mark.parametrize("lost", range(1, 9))
def test_any_lost_chunk_is_noticed(lost):
    written = [frame("snapshot", 0), frame("entry", 1), frame("entry", 2)]
    chunks = [chunk for whole in written for chunk in cut(whole)]
    del chunks[lost]
    if lost == 2:  # the snapshot never ends, so there is no state; the reader reports that
        assert assembled(chunks) == []
        return
    with pytest.raises(StateError, match="chunk"):
        assembled(chunks)


def test_a_lost_entry_and_a_foreign_message_are_noticed():
    snapshot = list(cut(frame("snapshot", 0)))
    with pytest.raises(StateError, match="offset 5: journal entry 2 follows entry 0"):
        assembled([*snapshot, *cut(frame("entry", 2))])
    with pytest.raises(StateError, match="not written by a driftline worker"):
        assembled([*snapshot, (None, b"hello")])
