import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from driftline.core.errors import DataError, SettingError, StateError
from driftline.core.rows import CATEGORICAL, NUMERIC, Layout
from driftline.detectors import create
from tests.detectors import references
from tests.detectors.streams import drifts, reloaded, stream_for


def series(seed=0):
    rng = np.random.default_rng(seed)
    parts = rng.normal(0, 1, 150), rng.normal(6, 4, 150), rng.exponential(0.3, 150)
    return np.concatenate(parts)


def spread_differs(old, new):
    return stats.levene(old, new).pvalue < 0.001


def location_differs(old, new):
    if min(stats.shapiro(old).pvalue, stats.shapiro(new).pvalue) > 0.05:
        return stats.ttest_ind(old, new, equal_var=False).pvalue < 1e-4
    return stats.mannwhitneyu(old, new, method="asymptotic").pvalue < 1e-4


def histograms_differ(old, new):
    return references.kl_distance(old[:, None], new[:, None]) >= 0.12


@pytest.mark.parametrize(
    ("size", "step", "window_type"), [(80, 1, "sliding"), (81, 7, "sliding"), (81, 3, "anchored")]
)
@pytest.mark.parametrize(
    ("name", "fires"),
    [("lbdd", spread_differs), ("mcdd", location_differs), ("kldist", histograms_differ)],
)
@pytest.mark.slow
def test_matches_a_plain_window(name, fires, size, step, window_type):
    expected = references.windowed(series(), fires, size, step, window_type == "anchored")
    settings = {"window_size": size, "monitoring_step": step, "window_type": window_type}
    assert expected
    assert (
        drifts(create(name, after_drift="recent_half", **settings).update_many(series()))
        == expected
    )


def test_kswin_is_a_ks_test_when_it_samples_every_older_value():
    def fires(old, new):
        found = stats.ks_2samp(old, new)
        return found.pvalue < 1e-4 and found.statistic > np.sqrt(-np.log(1e-4) / 50)

    detector = create("kswin", window_size=100, stat_size=50, after_drift="recent_half")
    assert drifts(detector.update_many(series())) == references.windowed(series(), fires, 100) != []


def test_kswin_samples_the_older_values_evenly():
    """A fifth of the older values differ from all the rest, so that is the mean gap."""
    gaps = []
    for seed in range(200):
        values = np.roll(np.arange(200) < 40, 160 * (seed % 2)).tolist() + [0] * 100
        gaps.append(create("kswin", seed=seed, data=values[:-1]).diagnose([0])["statistic"][0])
    assert [np.mean(gaps[::2]), np.mean(gaps[1::2])] == pytest.approx([0.2, 0.2], abs=0.01)
    assert np.std(gaps) == pytest.approx(stats.hypergeom(200, 40, 100).std() / 100, rel=0.2)


def test_kl_distance_with_gaps_and_a_constant_column():
    x = np.random.default_rng(0).normal(size=(100, 3))
    x[::7, 0], x[:, 2] = np.nan, 4
    assert -create("kldist").score(x) == pytest.approx(references.kl_distance(x[:50], x[50:]))


def test_kldist_sees_one_column_among_many():
    x = np.random.default_rng(0).normal(size=(600, 20))
    x[400:, 7] += 4
    detector = create("kldist")
    detector.update_many(x)
    assert [(alarm.position // 100, alarm.columns[0]) for alarm in detector.alarms] == [(4, 7)]
    assert not create("kldist", lone_factor=None).update_many(x).any()


def test_an_anchored_window_sees_a_creep_that_a_sliding_one_misses():
    values = np.random.default_rng(0).normal(np.linspace(0, 1.5, 6_000))
    assert drifts(create("mcdd", alpha=1e-7, window_type="anchored").update_many(values))
    assert not drifts(create("mcdd", alpha=1e-7).update_many(values))


def test_a_prefilled_window_tests_at_once_and_survives_saving():
    x = stream_for(create("ks"), [0, 1], rows=300)
    frame = pl.DataFrame(x, schema=["a", "b", "c"], orient="row")
    detector = create("ks", data=frame[:300], monitoring_step=1)
    assert not detector.drifted
    for twin in (detector.fresh(), reloaded(detector), detector):
        table = twin.diagnose(frame[300:350].select("c", "b", "a"))
        assert table["p_value"][0] > 0.001
        assert drifts(table["signal"])
    detector.reset()
    assert not detector.update_many(frame[300:350]).any()


def test_columns_are_chosen_by_name_or_number():
    rows = pl.DataFrame(stream_for(create("ks"), [0, 1]), schema=["a", "b", "c"], orient="row")
    assert not create("ks", target_feat="a").update_many(rows).any()
    for chosen in (["a", "c"], [0, 2], "c"):
        detector = create("ks", target_feat=chosen)
        detector.update_many(rows)
        assert [alarm.columns for alarm in detector.alarms] == [(2,)]
    with pytest.raises(SettingError, match="unknown column 'z'; choose from: a, b, c"):
        create("ks", target_feat=["a", "z"]).update_many(rows)


@pytest.mark.parametrize("frame", [pl.DataFrame, lambda data: pd.DataFrame(data).convert_dtypes()])
def test_nulls_among_whole_numbers_and_flags_are_missing(frame):
    rows = create("ks").read(frame({"count": [None, 2], "flag": [True, None], "city": ["A", None]}))
    np.testing.assert_array_equal(rows, [[np.nan, 1], [2, np.nan]])


def test_text_in_a_column_of_numbers_is_refused():
    detector = create("ks")
    detector.update({"a": 1.5, "city": "Lyon"})
    with pytest.raises(DataError, match="column 'a'"):
        detector.update({"a": "high"})
    with pytest.raises(DataError, match="none of the columns"):
        create("ks").update({"city": "Lyon"})


@pytest.mark.parametrize("name", ["ks", "mmd", "dawidd", "shapedd", "d3", "time_forest"])
@pytest.mark.parametrize("change", ["nulls", "category"])
@pytest.mark.slow
def test_new_nulls_and_new_categories_are_named(name, change):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=900), rng.integers(3, size=900)])
    column, value = (0, np.nan) if change == "nulls" else (1, 3)
    x[500:, column][rng.random(400) < 0.6] = value
    detector = create(name)
    detector.grow(Layout(("amount", "shop"), (NUMERIC, CATEGORICAL)))
    detector.update_many(x)
    assert [(alarm.position >= 500, alarm.columns) for alarm in detector.alarms] == [
        (True, (column,))
    ]


@pytest.mark.parametrize(
    "damage", [{"due": 0}, {"rows": np.zeros((3, 1))}, {"positions": np.arange(2)}]
)
def test_a_damaged_window_is_refused(damage):
    detector = create("lbdd", data=series())
    with pytest.raises(StateError):
        create("lbdd").restore(detector.state() | damage)
