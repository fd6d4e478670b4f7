"""A hash table from keys to fixed-size records, which forgets its idlest keys."""

from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.random import scrambled
from driftline.core.state import State, like, require

ABSENT = -1
GROWTH = 1.3  # small, as the old and the new arrays are in memory together
KEPT_SHARE = 0.9  # of the limit, after an eviction
KEY = np.dtype([("hash", "u8"), ("last_row", "i8")], align=True)
_INDEX_BYTES = 16  # per key, at most


class Index(NamedTuple):
    keys: np.ndarray  # [capacity] of KEY, in order of first appearance
    buckets: np.ndarray  # places in `keys`; at least half are ABSENT
    size: np.ndarray  # one number


class KeyTable:
    """`records` has arrays with an entry for each key, all zero for one that is new."""

    def __init__(self, *blank: np.ndarray) -> None:
        self.records = blank
        self.index = Index(np.zeros(0, KEY), np.full(1, ABSENT, np.int32), np.zeros(1, np.int64))
        sizes = (array.itemsize * int(np.prod(array.shape[1:])) for array in blank)
        self.key_bytes = sum(sizes) + KEY.itemsize + _INDEX_BYTES

    def __len__(self) -> int:
        return self.index.size.item()

    def reserve(self, room: int) -> None:
        if (wanted := len(self) + room) > len(self.index.keys):
            self._fill(self._arrays(), int(GROWTH * wanted))

    def evict(self, limit: int) -> int:
        """If there are more keys than `limit`, drop those idle longest. Returns how many."""
        count, kept = len(self), int(KEPT_SHARE * limit)
        if count <= limit:
            return 0
        rows = self.index.keys["last_row"][:count]
        keep = np.flatnonzero(rows > np.partition(rows, count - kept - 1)[count - kept - 1])
        capacity = min(len(self.index.keys), int(GROWTH * limit))
        self._fill(self._arrays(), capacity, keep)
        return count - len(keep)

    def subset(self, hashes: np.ndarray) -> "KeyTable":
        """A copy that has only these keys."""
        places = np.unique(_places(self.index, hashes))
        table = KeyTable(*(array[:0] for array in self.records))
        table._fill(self._arrays(), len(hashes), places[places != ABSENT])
        return table

    def save(self) -> State:
        keys, *records = self._arrays()
        return {"keys": keys, "records": records}

    def load(self, saved: State) -> None:
        blanks, arrays = (self.index.keys, *self.records), [saved["keys"], *saved["records"]]
        for at, blank in enumerate(blanks):
            arrays[at] = like(blank, arrays[at], "a table of keys", resizable=True)
            shape = len(arrays[0]), *blank.shape[1:]
            require(arrays[at].shape == shape, "a table of keys has the wrong shape")
        self._fill(arrays, len(arrays[0]))

    def _arrays(self) -> list[np.ndarray]:
        return [array[: len(self)] for array in (self.index.keys, *self.records)]

    def _fill(
        self, arrays: list[np.ndarray], capacity: int, keep: np.ndarray | None = None
    ) -> None:
        """Copy them one at a time, so that the table is never in memory twice."""
        keep = np.arange(len(arrays[0])) if keep is None else keep
        self.records = ()
        for at in range(len(arrays)):
            copied = np.zeros((capacity, *arrays[at].shape[1:]), arrays[at].dtype)
            np.take(arrays[at], keep, axis=0, out=copied[: len(keep)], mode="clip")
            arrays[at] = copied
        buckets = np.full(2 << capacity.bit_length(), ABSENT, np.int32)
        self.index, self.records = Index(arrays[0], buckets, np.array([len(keep)])), (*arrays[1:],)
        _link(self.index)


@kernel(inner=True)
def key_hash(row: np.ndarray, columns: np.ndarray) -> np.uint64:
    """0 if one of the cells is missing."""
    bits = np.uint64(1)
    for column in columns:
        if np.isnan(row[column]):
            return np.uint64(0)
        bits = scrambled(bits + np.float64(row[column] + 0.0).view(np.uint64))  # -0.0 is 0.0
    return bits


@kernel
def key_hashes(x: np.ndarray, columns: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(x), np.uint64)
    for i in range(len(x)):
        hashes[i] = key_hash(x[i], columns)
    return hashes


@kernel(inner=True)
def find(index: Index, key: np.uint64) -> int:
    return np.int64(index.buckets[_bucket(index, key)])  # type: ignore[return-value]


@kernel(inner=True)
def visit(index: Index, key: np.uint64, row: int) -> int:
    """Find the key, or add it in the room reserved, and note that this row had it."""
    bucket = _bucket(index, key)
    if index.buckets[bucket] == ABSENT:
        index.buckets[bucket] = index.size[0]
        index.size[0] += 1
    place = np.int64(index.buckets[bucket])
    index.keys[place].hash, index.keys[place].last_row = key, row
    return place  # type: ignore[return-value]


@kernel(inner=True)
def _bucket(index: Index, key: np.uint64) -> np.uint64:
    mask = np.uint64(len(index.buckets) - 1)
    bucket = key & mask
    while index.buckets[bucket] != ABSENT and index.keys[index.buckets[bucket]].hash != key:
        bucket = (bucket + np.uint64(1)) & mask
    return bucket


@kernel(lean=True)
def _link(index: Index) -> None:
    for place in range(index.size[0]):
        index.buckets[_bucket(index, index.keys[place].hash)] = place


@kernel
def _places(index: Index, hashes: np.ndarray) -> np.ndarray:
    places = np.empty(len(hashes), np.int64)
    for i in range(len(hashes)):
        places[i] = find(index, hashes[i])
    return places
