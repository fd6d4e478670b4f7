import copy

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from benchmarks import alarm_streams as streams
from benchmarks.alarm_streams import STABLE_ROWS, autoregressive
from benchmarks.chunks import chunk_starts, mixes_concepts
from driftline.core.errors import DataError, StateError
from driftline.core.rows import CATEGORICAL, NUMERIC, Layout
from driftline.detectors import create
from driftline.detectors.auto import channels, g_test
from driftline.evaluation.streams import survey_stream

DAY = 86_400


def alarms(x, times=None, name="auto_features", layout=None, **settings):
    detector = create(name, **settings)
    if layout:
        detector.grow(layout)
    detector.update_many(x, times)
    return detector.alarms


def cyclic(kind, step, days):
    rng = np.random.default_rng(0)
    times = 1.7e9 + np.arange(0.0, days * DAY, step)
    wave, x = np.sin(2 * np.pi * times / DAY), rng.normal(size=(len(times), 3))
    match kind:
        case "daily":
            x[:, 0] += 3 * wave
        case "weekly":
            x[:, 0] += 2 * wave + 2 * (times // DAY % 7 < 2)
        case "counts, spread and gaps":
            x[:, 0] = rng.poisson(2 + 1.5 * wave)
            x[:, 1] *= 1.5 + wave
            x[rng.random(len(x)) < 0.3 + 0.3 * wave, 2] = np.nan
    return x, times


def test_the_statistic_is_the_g_test():
    for early_sum, early, total, rows in ((30, 100, 80, 160), (0, 500, 4, 516), (9, 16, 9, 32)):
        late_sum, late = total - early_sum, rows - early
        counts = [[early_sum, early - early_sum], [late_sum, late - late_sum]]
        expected = stats.chi2_contingency(counts, False, "log-likelihood").statistic
        assert g_test.g_statistic(early_sum, early, total, rows) == pytest.approx(expected)


def test_the_channels_are_ranks_gaps_novelty_and_agreement():
    rng = np.random.default_rng(0)
    reference = np.column_stack([rng.normal(size=2_048), rng.integers(2, size=2_048)])
    block = np.column_stack([rng.normal(size=16), rng.integers(2, size=16)])
    scoring = channels.Scoring.blank(np.zeros(2, bool), np.array([[0], [1]]))
    scoring.calibrate(reference)

    def scored(rows):
        sums = np.zeros(scoring.channels)
        channels.score_block(scoring, rows, 0, sums)
        return *sums[:-1].reshape(2, -1), sums[-1]

    numbers, flags, pair = scored(block)
    ranks = stats.ecdf(reference[:, 0]).cdf.evaluate(block[:, 0])
    assert numbers[channels.LEVEL] == pytest.approx(ranks.sum(), abs=0.3)
    assert numbers[channels.SPREAD] == pytest.approx(np.sum((2 * ranks - 1) ** 2), abs=0.4)
    assert flags[channels.LEVEL] == pytest.approx(block[:, 1].sum())
    assert pair == pytest.approx(8 + 32 * np.cov(ranks > 0.5, block[:, 1], bias=True)[0, 1])
    block[:3, 0], block[:5, 1] = np.nan, 0.5
    numbers, flags, _ = scored(block)
    assert numbers[channels.MISSING] == pytest.approx(3)
    assert (flags[channels.UNSEEN], flags[channels.REPEATED]) == (5, 4)


@pytest.mark.parametrize("kind", streams.STABLE_FEATURES)
@pytest.mark.slow
def test_the_budget_holds(kind):
    rows = 20_000 if kind.startswith("500") else 100_000
    x = streams.STABLE_FEATURES[kind](np.random.default_rng(0), rows)
    allowed = rows / 2_000 * (2 if kind.startswith("dependent") else 1.25)
    assert len(alarms(x, false_alarm_every=2_000)) <= allowed


@pytest.mark.parametrize("categories", [3, 40, 3_000])
def test_codes_given_in_order_of_appearance_are_not_drift(categories):
    layout, raised = Layout(("code",), (CATEGORICAL,)), 0
    for seed in range(20):
        seen = {}
        draws = np.random.default_rng(seed).integers(categories, size=5_000).tolist()
        raised += len(alarms([seen.setdefault(draw, len(seen)) for draw in draws], layout=layout))
    assert raised <= 2


@pytest.mark.parametrize("change", streams.FEATURE_CHANGES)
@pytest.mark.slow
def test_changes_are_found_soon_and_blamed_on_their_columns(change):
    rng, delays, right = np.random.default_rng(0), [], []
    for _ in range(21):
        x, moved = streams.changed_rows(rng, change, 4_000 if change == "ramp" else 600)
        first = alarms(x)[0]
        delays.append(abs(first.position - STABLE_ROWS))
        right.append(first.columns[0] in moved)
    assert np.median(delays) <= (3_000 if change == "ramp" else 150)
    assert np.mean(right) > 0.85


def test_a_correlation_is_watched_between_distant_columns_of_wide_rows():
    x = np.random.default_rng(0).normal(size=(3_000, 200))
    x[:, 150] = np.repeat([0.6, -0.6], [2_500, 500]) * x[:, 20] + 0.8 * x[:, 150]
    (alarm,) = alarms(x)
    assert 2_500 < alarm.position < 2_700
    assert set(alarm.columns[:2]) == {20, 150}


@pytest.mark.parametrize("kind", [NUMERIC, CATEGORICAL])
@pytest.mark.parametrize("categories", [2, 100, 5_000])
def test_a_new_category_is_found_among_few_or_many(kind, categories):
    rng = np.random.default_rng(0)
    x = rng.integers(categories, size=(6_000, 2)) * 2
    x[5_000:, 1][rng.random(1_000) < 0.1] = 1
    (alarm,) = alarms(x, layout=Layout(("a", "b"), (kind, kind)))
    assert 5_000 < alarm.position < 5_300
    assert alarm.columns[0] == 1


@pytest.mark.parametrize("name", ["auto", "auto_features"])
@pytest.mark.parametrize("noise", [0, 1])
def test_there_and_back_is_two_alarms(name, noise):
    x = np.repeat([0, 5, 0], 1_000) + np.random.default_rng(0).normal(0, noise, 3_000)
    up, down = alarms(x, name=name)
    assert 1_000 <= up.position < 1_032
    assert 2_000 <= down.position < 2_032
    assert (up.rising, down.rising) == (True, False)


def test_an_autocorrelated_column_is_quiet_until_it_moves():
    x = autoregressive(np.random.default_rng(0), 101_000, 0.9)
    x[100_000:] += 3
    assert [alarm.position // 500 for alarm in alarms(x)] == [200]


def test_a_jump_is_found_at_once_in_a_column_that_wanders():
    x = np.random.default_rng(0).normal(size=3_000).cumsum()
    x[2_000:] -= 1_000
    (alarm,) = alarms(x)
    assert (alarm.position - alarm.age, alarm.rising) == (2_000, False)
    assert alarm.age < 32


def test_an_empty_column_does_not_hide_the_others():
    x = np.random.default_rng(0).normal(size=(3_000, 3))
    x[:, 0] = np.nan
    x[2_000:, 2] += 1
    assert [alarm.columns for alarm in alarms(x)] == [(2,)]


def test_a_new_column_keeps_the_reference_of_the_others():
    x = np.random.default_rng(0).normal(size=(3_200, 3))
    x[:, 2] = np.nan
    x[3_005:, 1] += 2
    detector = create("auto_features")
    assert not detector.update_many(x[:3_005, :2]).any()
    detector.grow(Layout.numeric(3))
    detector.update_many(x[3_005:])
    assert [alarm.columns for alarm in detector.alarms] == [(1,)]


@pytest.mark.parametrize("kind", ["daily", "weekly", "counts, spread and gaps"])
@pytest.mark.parametrize("step", [3_600, 60])
def test_a_cycle_is_not_drift_but_a_change_on_top_of_it_is(kind, step):
    x, times = cyclic(kind, step, days=70)
    x[len(x) * 6 // 7 :, 0] += 3
    learnt = 23 if kind == "weekly" else 6
    late = [alarm for alarm in alarms(x, times) if alarm.position * step > learnt * DAY]
    assert [(alarm.position * step // (3 * DAY), alarm.columns[0]) for alarm in late] == [(20, 0)]


def test_without_times_a_slow_cycle_is_drift():
    assert len(alarms(cyclic("daily", 60, days=5)[0])) > 5


@pytest.mark.parametrize("name", ["auto", "auto_features"])
def test_cuts_and_restores_change_nothing_with_cycles(name):
    x, times = cyclic("weekly", 900, days=50)
    x[4_000:, 0] += 3
    times[::50] = np.nan
    times[2_000] += 1e9
    expected = [(alarm.position, *alarm[1:]) for alarm in alarms(x, times, name)]
    assert expected[-1][0] > 4_000
    detector, found = create(name), []
    for rows in np.split(
        np.arange(len(x)), np.unique(np.random.default_rng(0).integers(1, len(x), 60))
    ):
        detector.update_many(x[rows], times[rows])
        found += [(rows[alarm.position], *alarm[1:]) for alarm in detector.alarms]
        state, detector = copy.deepcopy(detector.state()), create(name)
        detector.restore(state)
    assert found == expected


@pytest.mark.parametrize("name", ["auto", "auto_features"])
@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist])
def test_single_rows_give_the_same_signals_as_a_batch(name, form):
    x = np.random.default_rng(0).normal(size=(3_000, 2)) + np.repeat([0, 1, 0], 1_000)[:, None]
    x[::7, 0] = np.inf
    detector = create(name)
    assert [detector.update(form(row)) for row in x] == create(name).update_many(x).tolist()
    assert detector.drifted
    with pytest.raises(DataError, match="2 columns, not 3"):
        detector.update(form(np.zeros(3)))


def test_a_damaged_pair_is_refused():
    detector = create("auto_features")
    detector.update_many(np.zeros((40, 3)))
    state = copy.deepcopy(detector.state())
    state["scanner"]["scoring"]["pairs"][0, 0] = 3
    with pytest.raises(StateError, match="pair"):
        create("auto_features").restore(state)


@pytest.mark.parametrize(
    ("kind", "best"), [("uniform", 0.85), ("gauss", 0.85), ("two_squares", 0.6)]
)
def test_chunk_scores_beat_the_survey(kind, best):
    detector, truth, scores = create("auto_features"), [], []
    for seed in range(40):
        x, _, changes = survey_stream(kind, seed=seed)
        starts, by_row = chunk_starts(len(x)), detector.row_scores(x)
        truth.extend(mixes_concepts(starts, 150, changes))
        scores += [-by_row[start : start + 150].min() for start in starts]
    assert roc_auc_score(truth, scores) > best
