"""The rule on one column, for labels that come in runs."""

import numpy as np
import pytest
from scipy.signal import lfilter

from driftline import Stealthy
from driftline.core.errors import StateError
from driftline.models.blend.rule import NO_COLUMN
from tests.features.streams import backtested, feed, loss, records, reloaded


def wandering(rng, size, life):
    kept = np.exp(-1 / life)
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=size))


def runs(size=8_000, seed=0, classes=2):
    """Labels in runs of hundreds, a column that almost decides them, and three that wander."""
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(size) % classes, rng.integers(200, 900, size))[:size]
    columns = {f"other{j}": wandering(rng, size, 500) for j in range(3)}
    columns["signal"] = y + 0.12 * wandering(rng, size, 30) + rng.normal(0, 0.1, size)
    return columns, y ^ (np.repeat(rng.random(size) < 0.01, 5)[:size] & (y < 2))


def rule_of(stealthy):
    return stealthy.engine.parts.model.ensemble.rule


def learned(columns, y):
    return rule_of(backtested(columns, y, 100).stealthy)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("classes", [2, 3])
def test_it_finds_the_column_and_cuts_between_the_classes(classes, sign):
    columns, y = runs(2_500, classes=classes)
    columns["signal"] *= sign
    columns["signal"][1::50], columns["other0"][1:] = np.nan, np.nan
    rule = learned(columns, y)
    assert (rule.counters["column"], rule.classes.tolist()) == (3, list(range(classes))[::sign])
    assert rule.thresholds == pytest.approx(np.sort(sign * np.arange(0.5, classes - 1)), abs=0.15)


def test_there_is_no_rule_without_runs_or_without_a_column_that_decides():
    columns, y = runs(2_000)
    order = np.random.default_rng(0).permutation(len(y))
    shuffled = {name: cells[order] for name, cells in columns.items()}
    assert learned(shuffled, y[order]).counters["column"] == NO_COLUMN
    assert learned(shuffled, y).counters["column"] == NO_COLUMN


def test_it_overrules_the_members_until_they_have_beaten_it():
    columns, y = runs(4_000)
    y[3_000:], columns["signal"][3_000:] = 0, 1.0  # from here on the rule is wrong
    result = backtested(columns, y, 100)
    shares = result.pieces[0].predictions.probabilities[3_000:, 1]
    assert shares[:100].min() > 0.5
    assert shares[500:].max() < 0.5


@pytest.mark.slow
def test_with_late_labels_in_runs_it_brings_the_blend_near_a_plain_tree():
    streams = [runs(6_000, seed) for seed in range(3)]
    blend, without, tree = (
        sum(loss(*stream, last=5_000, label_delay=100, **options) for stream in streams)
        for options in ({}, {"model_settings": {"without": "rule"}}, {"model": "hoeffding"})
    )
    assert blend < 0.7 * without
    assert blend < 1.15 * tree


def test_the_rule_survives_a_reload_and_peek_follows_it():
    columns, y = runs(2_500)
    rows, stealthy = records(columns), Stealthy()
    feed(stealthy, rows, y, 1_500, delay=100)
    loaded = reloaded(stealthy)
    assert rule_of(loaded).counters["column"] == 3
    assert feed(loaded, rows, y, len(y), delay=100) == feed(stealthy, rows, y, len(y), delay=100)
    asked = [rows[-1] | {"signal": signal} for signal in np.linspace(0, 1, 21).tolist()]
    assert np.array_equal(loaded.peek(asked).probabilities, loaded.predict(asked).probabilities)


@pytest.mark.parametrize("damage", ["column", "class", "thresholds"])
def test_a_rule_that_does_not_fit_the_columns_or_classes_is_refused(damage):
    rule = learned(*runs(1_500))
    rule.check()
    if damage == "column":
        rule.counters["column"] = 4
    elif damage == "class":
        rule.classes[0] = 2
    else:
        rule.thresholds = np.zeros(2)
    with pytest.raises(StateError, match="rule"):
        rule.check()
