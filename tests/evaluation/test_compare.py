import numpy as np
import pytest
from sklearn import metrics

import driftline
from driftline.core.errors import DataError, SettingError
from driftline.evaluation.bootstrap import BlockBootstrap, interval
from driftline.evaluation.compare import STRATEGY_COUNT, compare
from driftline.evaluation.periodic_streams import cyclic_stream
from driftline.evaluation.strategies import strategies

OPTIONS = {"model": "linear", "period": 50, "window": 800, "label_delay": 2}


@pytest.fixture(scope="module")
def columns():
    return cyclic_stream(40, 50, (0, 1, 2), dims=4, noise=0.2).columns


@pytest.fixture(scope="module")
def comparison(columns):
    return compare(columns, "target", jobs=1, **OPTIONS)


@pytest.mark.slow
def test_ddgda_wins_on_a_cycle_and_never_retraining_never_retrains(comparison):
    standings = {standing.name: standing for standing in comparison.standings}
    assert len(standings) == STRATEGY_COUNT
    assert comparison.winner.name == "DDG-DA"
    assert not standings["rolling"].is_tied
    assert max(fit.row for fit in standings["never retraining"].result.fits) < 210
    assert standings["always retraining"].result.retrains > 3 * standings["rolling"].result.retrains


@pytest.mark.slow
def test_each_error_is_that_of_a_backtest_with_its_options(comparison, columns):
    for standing in comparison.standings[::3]:
        again = driftline.backtest(columns, label_delay=2, **standing.options)
        assert standing.error == pytest.approx(again.errors[-comparison.scored_rows :].mean())
        assert standing.interval[0] < standing.error < standing.interval[1]


@pytest.mark.slow
def test_worker_processes_give_the_same_ranking(comparison, columns):
    def figures(one):
        return [(s.name, s.error, s.interval, s.result.retrains) for s in one.standings]

    assert figures(compare(columns, "target", jobs=2, **OPTIONS)) == figures(comparison)


@pytest.mark.slow
def test_without_drift_the_leaders_are_within_noise():
    columns = cyclic_stream(12, 50, (0,), classify=True).columns
    comparison = compare(columns, "target", jobs=1, model="linear")
    assert comparison.standings[1].is_tied
    assert "within noise" in comparison.verdict


def test_bad_requests_are_refused(columns):
    with pytest.raises(DataError, match="300 labelled rows; found 120"):
        compare({name: column[:120] for name, column in columns.items()}, "target")
    with pytest.raises(SettingError, match="no policy"):
        compare(columns, "target", policy="rolling")
    with pytest.raises(SettingError, match="duration"):
        compare(columns, "target", period="7d")
    with pytest.raises(DataError, match="too late"):
        compare(columns, "target", jobs=1, **OPTIONS | {"label_delay": 5_000, "period": 500})


def test_periods_follow_the_calendar():
    half_hours = 1_800.0 * np.arange(52_608)
    rolling = strategies(len(half_hours), half_hours, 5_000, {})["rolling"]
    assert (rolling["period"], rolling["window"]) == ("7d", "364d")


@pytest.mark.parametrize(
    ("metric", "positive", "reference"),
    [
        ("accuracy", None, metrics.accuracy_score),
        ("balanced_accuracy", None, metrics.balanced_accuracy_score),
        ("mcc", None, metrics.matthews_corrcoef),
        ("f1", None, lambda *both: metrics.f1_score(*both, average="macro")),
        ("f1", 1, lambda *both: metrics.f1_score(*both, average=None)[1]),
    ],
)
def test_class_errors_agree_with_scikit_learn(metric, positive, reference):
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 500, p=[0.7, 0.2, 0.1]).astype(float)
    predicted = np.where(rng.random(500) < 0.6, truth, rng.integers(3, size=500))
    errors = BlockBootstrap(truth, metric, positive, 0).errors(predicted)
    assert errors[0] == pytest.approx(1 - reference(truth, predicted))


def test_intervals_cover_the_mean_of_errors_that_come_in_runs():
    rng, covered = np.random.default_rng(0), 0
    bootstrap = BlockBootstrap(np.zeros(4_000), "mae", None, 0)
    for _ in range(200):
        low, high = interval(bootstrap.errors(rng.random(160).repeat(25)))
        covered += low < 0.5 < high
    assert 175 <= covered <= 198
