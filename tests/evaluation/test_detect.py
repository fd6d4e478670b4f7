import json

import msgspec
import numpy as np
import pytest

from benchmarks import alarm_streams as streams
from driftline.core.options import Options
from driftline.detectors import create
from driftline.evaluation.detect import detect


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def drifts(table, name="auto", **arguments):
    return detect([table], create(name), Options(), **arguments).drifts


@pytest.mark.parametrize("name", ["auto", "auto_features", "adwin"])
@pytest.mark.parametrize("kind", ["flips", "numbers"])
def test_two_changes_are_two_incidents(rng, name, kind):
    means = np.repeat([0.8, 0.4, 0.6], 1_000)
    values = (rng.random(3_000) < means) * 1.0 if kind == "flips" else rng.normal(means, 0.1)
    assert [round(drift.since, -3) for drift in drifts({"x": values}, name)] == [1_000, 2_000]


def test_a_level_is_dated_sized_and_told_in_the_columns_units(rng):
    price = rng.normal(np.repeat([100, 150], [1_003, 500]), 5)
    (drift,) = drifts({"other": rng.normal(size=1_503), "price": price})
    (shift,) = drift.shifts
    assert (drift.since, drift.features, shift.kind) == (1_003, ["price"], "level")
    measure, before, _, after = shift.summary.split()
    assert (measure, round(float(before)), round(float(after))) == ("mean", 100, 150)
    assert f"price ({shift.summary})" in drift.summary
    assert drift.size == shift.size > 0.9
    assert len(shift.bins) == len(shift.before) == len(shift.after)
    assert (sum(shift.before), sum(shift.after)) == pytest.approx((1, 1), abs=1e-3)
    assert drift.examples
    assert all(1_003 <= row <= drift.row for row in drift.examples)


def test_nulls_name_their_column(rng):
    age = rng.normal(size=3_000)
    age[2_000:][rng.random(1_000) < 0.4] = np.nan
    (drift,) = drifts({"empty": [None] * 3_000, "pay": rng.normal(size=3_000), "age": age})
    assert (drift.features, drift.shifts[0].kind) == (["age"], "missing")
    assert drift.shifts[0].after[-1] == pytest.approx(0.4, abs=0.1)
    assert np.isnan(age[drift.examples]).all()


def test_a_new_category_is_named(rng):
    city = rng.choice(["Lima", "Oslo", "Pune"], 3_000)
    city[2_000:][rng.random(1_000) < 0.3] = "Kyiv"
    (drift,) = drifts({"city": city})
    assert "city (new value Kyiv in 0% → " in drift.summary
    assert set(city[drift.examples]) == {"Kyiv"}


def test_wild_values_do_not_make_the_figures(rng):
    (drift,) = drifts({"x": rng.standard_cauchy(3_000) + np.repeat([10, 20], 1_500)})
    measure, before, _, after = drift.shifts[0].summary.split()
    assert (measure, round(float(before)), round(float(after))) == ("median", 10, 20)


@pytest.mark.slow
def test_the_moved_features_rank_first(rng):
    kinds = {"means": "level", "nulls": "missing"}
    ranked, told = [], []
    for change in streams.FEATURE_CHANGES[:-1] * 20:
        x, moved = streams.changed_rows(rng, change, 600, before=2_500)
        drift = drifts(x)[-1]
        ranked.append({int(name[1:]) for name in drift.features[: len(moved)]} == moved)
        told.append(drift.shifts[0].kind == kinds.get(change, change))
    assert np.mean(ranked) >= 0.95
    assert np.mean(told) >= 0.9


@pytest.mark.parametrize(("length", "height"), [(200, 5), (2_000, 2), (12_000, 1)])
def test_a_gradual_change_is_mostly_one_incident(rng, length, height):
    ramp = height * np.clip((np.arange(18_000) - 3_000) / length, 0, 1)
    counts = [len(drifts({"x": rng.normal(ramp)})) for _ in range(11)]
    assert np.median(counts) == 1


def test_a_step_after_a_ramp_is_an_incident_of_its_own(rng):
    level = np.clip(np.arange(-3_000, 4_000) / 3_000, 0, None) + 4 * (np.arange(7_000) >= 6_500)
    assert drifts({"x": rng.normal(level)})[-1].since == pytest.approx(6_500, abs=5)


def test_a_staircase_is_an_incident_per_step(rng):
    found = drifts({"x": rng.normal(np.repeat([0, 1, 2, 3], 1_500))})
    assert [round(drift.since, -2) for drift in found] == [1_500, 3_000, 4_500]


@pytest.mark.parametrize("name", ["auto", "adwin", "ddm", "ks"])
def test_pieces_change_nothing(rng, name):
    x = rng.normal(size=(4_000, 3))
    x[1_000:, 0] += 2
    x[1_100:, 1] *= 3
    x[:2_500, 2] = np.nan
    whole = drifts(x, name)
    assert whole
    pieces = np.split(x, np.unique(rng.integers(1, 4_000, 40)))
    assert detect(pieces, create(name), Options()).drifts == whole


def odd_values(rng, size):
    z = rng.normal(size=size)
    kinds = [z, z * 0, z * np.nan, z * 1e300, z * 1e-300, 1e15 + z.round(), z > 2, np.exp(9 * z)]
    return kinds[rng.integers(len(kinds))]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["auto", "passive"])
def test_any_values_can_be_explained(rng, name):
    found = []
    for _ in range(15):
        sizes = rng.multinomial(900, np.full(4, 0.25), 3)
        columns = [np.concatenate([odd_values(rng, size) for size in part]) for part in sizes]
        words = [None if np.isnan(value) else f"about {value:.1g}" for value in columns[2]]
        found += drifts({"a": columns[0], "b": columns[1], "c": words}, name)
    assert len(found) > 15
    assert all(0 <= drift.since <= drift.row and 0 <= drift.size <= 1 for drift in found)
    assert " nan" not in json.dumps(msgspec.to_builtins(found), allow_nan=False)


@pytest.mark.slow
def test_a_whole_file_is_segmented_at_the_changes_themselves(rng):
    found = drifts({"x": rng.normal(np.repeat([0, 9, 0], [300, 60, 400]))}, "kcpd", whole_file=True)
    assert [(drift.row, drift.since) for drift in found] == [(300, 300), (360, 360)]
    assert [drift.shifts[0].kind for drift in found] == ["level", "level"]
