"""One budget bounds the waiting rows, the histories and the long memory."""

import numpy as np
import pytest

from driftline import Stealthy
from driftline.core import budget
from driftline.core.rows import Layout, Rows
from driftline.core.sample import Sample
from driftline.pipeline.engine import ROWS_PER_CHECKPOINT
from driftline.pipeline.events import Notice
from driftline.pipeline.long_memory import ADDED_AT_ONCE, WHOLE_SHARE, LongMemory
from tests.features.streams import backtested, feed, records, reloaded, visits
from tests.pipeline.streams import at_once, of_kind

SMALL = budget.LEAST_BYTES


@pytest.mark.parametrize(
    ("text", "size"),
    [("1GB", 10**9), ("1.5 gb", 15 * 10**8), ("64MiB", 2**26), ("20m", 2 * 10**7), (SMALL, SMALL)],
)
def test_sizes_are_read_in_any_usual_spelling(text, size):
    assert budget.parse_bytes(text) == size


def thinned(y, room, seed=0):
    """A long memory that has been offered these classes, and thinned as they came."""
    memory, rows = LongMemory(), Rows.blank(len(y), Layout.numeric(1, 3))._replace(y=1.0 * y)
    for stop in range(ADDED_AT_ONCE, len(y) + 1, ADDED_AT_ONCE):
        memory.blocks.append(Sample.of(rows, np.arange(stop - ADDED_AT_ONCE, stop)))
        memory.thin(room, np.bincount(y[:stop], minlength=3), seed)
        assert len(memory) <= room
    assert len(memory) + memory.dropped == len(y)
    return Sample.joined(memory.blocks)


@pytest.fixture(scope="module")
def skewed():
    return np.random.default_rng(0).choice(3, 100 * ADDED_AT_ONCE, p=[0.9, 0.098, 0.002])


def test_the_long_memory_keeps_rare_classes_old_rows_and_all_the_newest(skewed):
    room = len(skewed) // 8
    kept = thinned(skewed, room)
    assert kept.size > 0.6 * room
    assert np.all(np.diff(kept.number) > 0)
    assert np.array_equal(kept.y, skewed[kept.number])
    shares = np.bincount(kept.y.astype(int)) / np.bincount(skewed)
    assert shares[2] > 0.9
    assert shares[1] > 2 * shares[0]
    tenths = np.bincount(10 * kept.number // len(skewed))
    assert tenths.min() > 0.03 * room
    newest = int(WHOLE_SHARE * room)
    assert kept.number[-newest] == len(skewed) - newest


@pytest.mark.parametrize("seed", range(3))
def test_weights_add_up_to_the_true_counts_of_each_class_and_age(skewed, seed):
    kept = thinned(skewed, len(skewed) // 8, seed)
    for groups in (skewed, 4 * np.arange(len(skewed)) // len(skewed)):
        weights = np.bincount(groups[kept.number], 1 / kept.chance)
        assert weights == pytest.approx(np.bincount(groups), rel=0.08)


@pytest.mark.slow
def test_a_small_budget_thins_the_long_memory_of_a_pipeline_alike_across_a_reload():
    columns, y = visits(12_000, 100)
    y = np.where(np.arange(len(y)) % 100 == 7, "rare", y)
    columns |= {f"blank{j}": np.zeros(len(y)) for j in range(100)}
    stealthy = Stealthy(detector="inactive", time="at", memory=SMALL, background_fits=True)
    rows = records(columns)
    feed(stealthy, rows, y, 9_000)
    loaded = reloaded(stealthy)
    assert feed(loaded, rows, y, len(y)) == feed(stealthy, rows, y, len(y))
    status, engine = stealthy.status(), stealthy.engine
    assert status == loaded.status()
    assert status.sampled_out_rows > 0
    held = sum(field.nbytes for block in engine.memory.long.blocks for field in block)
    assert held <= budget.HELD * SMALL
    kept = Sample.joined(engine.memory.labelled(engine.labels))
    assert kept.number[0] < 100
    assert np.sum(y[kept.number] == "rare") == np.sum(y[: status.labels] == "rare")
    assert np.sum(1 / kept.chance) == pytest.approx(status.labels, rel=0.05)


@pytest.mark.slow
def test_idle_keys_are_evicted_and_counted_and_busy_ones_stay():
    size, rng = 12_000, np.random.default_rng(0)
    names = [f"key{j}" for j in range(6)]
    keys = np.where(np.arange(size) % 10 == 0, -1, np.arange(size))  # one key keeps coming
    stream = dict.fromkeys(names, keys), rng.integers(2, size=size)
    options = {"model": "linear", "detector": "inactive", "entities": names, "memory": SMALL}
    stealthy = backtested(*stream, with_histories=True, **options).stealthy
    status, histories = stealthy.status(), stealthy.engine.memory.histories
    assert status.evicted_keys > 0
    assert status.keys + status.evicted_keys == len(names) * len(set(keys))
    slack = ROWS_PER_CHECKPOINT * sum(history.table.key_bytes for history in histories.entities)
    assert histories.bytes <= budget.HISTORIES * SMALL + slack
    loaded = reloaded(stealthy)
    assert loaded.status() == status
    found = loaded.peek([dict.fromkeys(names, key) for key in (1, size - 1, -1)]).histories
    for name in names:
        np.testing.assert_array_equal(found[f"{name}.since_row"], [np.nan, 2, 12])


@pytest.mark.slow
def test_the_same_keys_are_evicted_however_long_fits_take():
    rng, names = np.random.default_rng(0), [f"key{j}" for j in range(12)]
    keys, y = rng.integers(8_000, size=5_000), rng.integers(2, size=5_000)
    options = {
        "period": 70,
        "window": 200,
        "entities": names,
        "memory": SMALL,
        "with_histories": True,
    }
    found = []
    for is_stalled in (False, True):
        stealthy = Stealthy("linear", "ddm", "rolling", background_fits=is_stalled, **options)
        found.append(at_once(stealthy, dict.fromkeys(names, keys), y).histories["key0.since_row"])
        assert stealthy.status().evicted_keys > 0
    np.testing.assert_array_equal(*found)


def test_waiting_rows_are_bounded_and_the_oldest_give_way():
    x = np.random.default_rng(0).normal(size=(12_000, 100))
    stealthy = Stealthy("linear", "inactive", memory=SMALL)
    at_once(stealthy, x[:200], (x[:200, 0] > 0) * 1)
    for start in range(200, len(x), 1_000):
        stealthy.predict(x[start : start + 1_000])
        waiting = stealthy.status().pending_rows
        assert (waiting - ROWS_PER_CHECKPOINT) * x[0].nbytes <= budget.WAITING * SMALL
    status = stealthy.status()
    assert min(status.expired_rows, status.pending_rows) > 1_000
    assert status.expired_rows + status.pending_rows + status.labels == len(x)
    assert sum("Raise memory" in notice.summary for notice in of_kind(stealthy, Notice)) == 1
    oldest = len(x) - status.pending_rows
    stealthy.label([oldest - 1, oldest], [1, 1])
    assert (stealthy.status().labels, stealthy.status().unmatched_labels) == (201, 1)
