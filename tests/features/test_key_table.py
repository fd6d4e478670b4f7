"""The table of keys against a dict."""

import numpy as np
import pytest

from driftline.core.errors import StateError
from driftline.core.jit import kernel
from driftline.features.key_table import KEPT_SHARE, KeyTable, key_hashes, visit


@kernel
def count_visits(index, counts, hashes, first_row):
    for i in range(len(hashes)):
        counts[visit(index, hashes[i], first_row + i)] += 1


def blank():
    return KeyTable(np.zeros(0, np.int64), np.zeros((0, 3), np.float32))


def add(table, plain, hashes, first_row):
    """`plain` has the count and the last row of each key."""
    table.reserve(len(hashes))
    count_visits(table.index, table.records[0], hashes, first_row)
    for row, key in enumerate(hashes.tolist(), first_row):
        plain[key] = plain.get(key, (0,))[0] + 1, row


def contents(table):
    keys = table.index.keys[: len(table)].tolist()
    found = {key: (table.records[0][at], row) for at, (key, row) in enumerate(keys)}
    assert len(found) == len(table)
    return found


def drawn(rng, size, keys=2_000):
    """Many share their low bits, and so a bucket."""
    numbers = rng.integers(1, keys, size, np.uint64)
    return numbers << np.uint64(40) | numbers % np.uint64(16) * np.uint64(1_111)


@pytest.fixture
def filled():
    table, plain = blank(), {}
    add(table, plain, drawn(np.random.default_rng(0), 1_000), 0)
    return table, plain


@pytest.mark.parametrize("limit", [1, 300, 10_000])
def test_it_grows_and_drops_the_idlest_keys(limit):
    rng, table, plain, row = np.random.default_rng(0), blank(), {}, 0
    for size in rng.integers(0, 200, 40).tolist():
        add(table, plain, drawn(rng, size), row)
        row, before = row + size, len(plain)
        if before > limit:
            newest = sorted(plain, key=lambda key: -plain[key][1])[: int(KEPT_SHARE * limit)]
            plain = {key: plain[key] for key in newest}
        assert table.evict(limit) == before - len(plain)
        assert contents(table) == plain


def test_a_subset_is_a_copy_with_only_those_keys(filled):
    table, plain = filled
    asked = drawn(np.random.default_rng(1), 300)
    subset, expected = table.subset(asked), {k: plain[k] for k in asked.tolist() if k in plain}
    assert 0 < len(expected) < len(set(asked))
    assert contents(subset) == expected
    add(subset, expected, asked, 1_000)
    assert (contents(subset), contents(table)) == (expected, plain)
    assert len(blank().subset(asked)) == len(table.subset(asked[:0])) == 0


def test_a_loaded_table_goes_on_where_the_saved_one_was(filled):
    table, plain = filled
    loaded, before = blank(), dict(plain)
    loaded.load(table.save())
    add(loaded, plain, drawn(np.random.default_rng(1), 1_000), 1_000)
    assert (contents(loaded), contents(table)) == (plain, before)


@pytest.mark.parametrize("cut", [np.s_[:-1], np.s_[:, :2]], ids=["keys", "width"])
def test_records_of_the_wrong_shape_are_refused(filled, cut):
    saved = filled[0].save()
    saved["records"][1] = saved["records"][1][cut]
    with pytest.raises(StateError, match="a table of keys"):
        blank().load(saved)


def test_hashes_tell_pairs_apart_and_are_zero_where_a_cell_is_missing():
    pairs, both = np.indices((300, 300)).reshape(2, -1).T.astype(float, order="C"), np.arange(2)
    assert len(set(key_hashes(pairs, both).tolist()) - {0}) == len(pairs)
    odd = key_hashes(np.array([[0.0, 1], [-0.0, 1], [np.nan, 1], [1, np.nan]]), both)
    assert odd.tolist() == [odd[0], odd[0], 0, 0]
