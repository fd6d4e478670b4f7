from typing import get_args

import numpy as np
import pytest
from scipy import stats

from driftline.core.errors import DataError, StateError
from driftline.core.network import forward
from driftline.detectors import create
from driftline.detectors.multivariate.aedd import Criterion
from driftline.evaluation.streams import gaussian_stream
from tests.detectors import references
from tests.detectors.streams import drifts, reloaded


def correlated(rows, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, 1)) + rng.normal(0, 0.2, (rows, 6))


@pytest.mark.parametrize("error_function", ["mae", "rmse"])
@pytest.mark.parametrize("criteria", get_args(Criterion))
@pytest.mark.slow
def test_each_aedd_criterion_sees_a_broken_correlation_and_nothing_before(criteria, error_function):
    x = correlated(800)
    x[600:, ::2] *= -1
    detector = create("aedd", criteria=criteria, error_function=error_function)
    assert drifts(detector.update_many(x)) == [649]


def test_aedd_criteria_match_their_formulas():
    h, r = np.random.default_rng(0).gamma([[2], [3]], 0.1, (2, 50))

    def tested(criteria):
        return create("aedd", criteria=criteria).test_errors(np.append(h, r))

    assert tested("mann_whitney").p_value == pytest.approx(stats.mannwhitneyu(h, r).pvalue)
    assert tested("kolmogorov_smirnov").p_value == pytest.approx(stats.ks_2samp(h, r).pvalue)
    assert tested("psi").statistic == pytest.approx(references.kl_distance(h[:, None], r[:, None]))
    assert tested("diff_threshold").statistic == np.median(r - h)
    for criteria, margin in (
        ("parametric_threshold", h.mean() + 3 * h.std(ddof=1) - r.mean()),
        ("nonparametric_threshold", np.quantile(h, 0.99) - np.median(r)),
    ):
        for nudge in (-1e-6, 1e-6):
            found = create("aedd", criteria=criteria).test_errors(np.append(h, r + margin + nudge))
            assert found.decision == (nudge > 0)


def test_aedd_learns_a_column_that_appears():
    x = correlated(1_200)
    x[:400, 5] = np.nan
    x[1_000:, 5] += 10
    assert drifts(create("aedd").update_many(x)) == [1_049]


@pytest.fixture(scope="module")
def two_classes():
    return gaussian_stream(rows=6_000, dims=9, change=5_140)


def errors_of(detector, network, x):
    scaled = np.clip(detector.encoding.apply(x), -0.5, 1.5)
    return ((forward(network, scaled) - scaled) ** 2).mean(axis=1)


@pytest.mark.parametrize(("alpha", "k"), [("median", 3), ("max", 2)])
def test_aeddm_thresholds_match_the_paper(two_classes, alpha, k):
    x, y = two_classes.x[:4_500], two_classes.y[:4_500]
    detector = create("aeddm", routing="batch", alpha=alpha, k=k, epochs=10).train(x, y)
    for label, network in enumerate((detector.first, detector.second)):  # class 0 is the tighter
        errors = errors_of(detector, network, x[3_500:][y[3_500:] == label])
        batches = errors[: len(errors) // 32 * 32].reshape(-1, 32)
        instance = np.mean([batch.mean() + k * batch.std() for batch in batches])
        deviation = max(batches.mean(axis=1).std(), errors.std() / np.sqrt(32))
        count = getattr(np, alpha)((batches > instance).sum(axis=1))
        expected = [instance, batches.mean() + k * deviation, count]
        assert detector.thresholds[label].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("beta", ["and", "or"])
def test_aeddm_warns_twice_and_then_confirms(beta):
    detector = create("aeddm", beta=beta, routing="batch")
    detector.thresholds[:] = 1, 0.5, 2  # for a row, a batch's mean and a count
    calm, high, wild = np.zeros(32), np.full(32, 0.9), np.full(32, 2.0)
    batches = [(wild, wild), (calm, wild), (high, wild), (wild, calm), *[(wild, wild)] * 3]
    signals = [detector.batch_signal(np.column_stack(b)) for b in [*batches, (wild, high)]]
    assert signals == [1, 0, 0, 0, 1, 1, 2, int(beta == "or")]


def test_aeddm_is_calm_on_mixed_classes_and_dates_the_drift(two_classes):
    x, y, (change,) = two_classes
    detector = reloaded(create("aeddm", epochs=30).train(x[:4_500], np.where(y[:4_500], "b", "a")))
    detector.update_many(x[4_500:])
    assert [4_500 + alarm.position - alarm.age for alarm in detector.alarms] == [change]
    as_published = create("aeddm", epochs=30, routing="batch").train(x[:4_500], y[:4_500])
    assert drifts(as_published.update_many(x[4_500:change]))


def test_add_fires_on_a_jump_or_past_its_threshold():
    detector = create("add")
    detector.mean, detector.previous, detector.deviation = 10, 10, 1
    levels = [11, 12.9, 13.1, 7, 11.2, 7, 11.3]
    assert [detector.batch_signal(np.full((32, 1), e)) for e in levels] == [0, 0, 2, 0, 0, 0, 2]


@pytest.mark.parametrize("labels", [[0, 1], [np.nan] * 50, [None, "a"] * 25])
def test_bad_labels_are_refused(labels):
    with pytest.raises(DataError):
        create("aeddm").train(correlated(50), labels)


def test_a_network_of_the_wrong_size_is_refused():
    state = create("add", epochs=1).train(correlated(100)).state()
    state["network"]["parameters"] = state["network"]["parameters"][:-1]
    with pytest.raises(StateError, match="wrong size"):
        create("add").restore(state)
