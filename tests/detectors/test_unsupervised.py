from functools import partial

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.neighbors import LocalOutlierFactor

from driftline.core.errors import DataError, SettingError
from driftline.detectors import create
from driftline.detectors.multivariate import kcpd
from driftline.evaluation.streams import survey_stream
from tests.detectors import references
from tests.detectors.streams import drifts, stream_for


def chunk(shift, rows=60, seed=0):
    x = np.random.default_rng(seed).normal(size=(rows, 3))
    x[rows // 2 :] += shift
    return x


def last_statistic(name, x):
    return create(name, window_size=len(x), scale=False).diagnose(x)["statistic"][-1]


def test_ks_scores_the_least_p_value_and_corrects_it_in_a_stream():
    x = chunk(0.7)
    least = stats.ks_2samp(x[:30], x[30:]).pvalue.min()
    assert create("ks").score(x) == pytest.approx(least)
    assert create("ks", window_size=60).diagnose(x)["p_value"][-1] == pytest.approx(3 * least)


@pytest.mark.parametrize(("shift", "rows"), [(0, 60), (0.3, 61), (0.5, 60)])
@pytest.mark.slow
def test_mmd_and_dawidd_match_dense_permutation_tests(shift, rows):
    x = chunk(shift, rows)
    k = references.gram(x)
    for name, statistic, accuracy in (
        ("mmd", partial(references.mmd, split=rows // 2), 1e-9),
        ("dawidd", references.hsic, 0.01),
    ):
        assert last_statistic(name, x) == pytest.approx(statistic(k), rel=accuracy)
        expected = references.permutation_p(statistic, k, 1_000)
        assert create(name, scale=False).score(x) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("name", ["mmd", "dawidd", "time_forest"])
@pytest.mark.slow
def test_p_values_keep_their_level(name):
    detector = create(name, n_perm=250)
    p = np.array([detector.score(chunk(0, seed=seed)) for seed in range(300)])
    assert 0.04 < np.mean(p <= 0.1) < 0.15


@pytest.mark.parametrize("name", ["mmd", "dawidd", "shapedd", "time_forest"])
@pytest.mark.slow
def test_stopping_the_shuffles_early_changes_no_decision(name):
    detector = create(name, alpha=0.02)
    size = detector.shape().size
    chunks = [chunk(0.04 * seed, size, seed) for seed in range(12)]
    decisions = [detector.fresh().update_many(x)[-1] == 2 for x in chunks]
    assert 0 < sum(decisions) < 12
    if name == "shapedd":  # a stream looks at the candidates in the middle only
        assert decisions == [detector.row_scores(x)[100:-100].min() < 0.02 for x in chunks]
    else:
        assert decisions == [detector.score(x) < 0.02 for x in chunks]


def test_an_alpha_that_cannot_be_reached_is_refused():
    with pytest.raises(SettingError, match="could never fire"):
        create("mmd", n_perm=100, alpha=0.001)
    assert drifts(create("mmd", n_perm=100).update_many(chunk(3, 400)))


@pytest.mark.parametrize("name", ["mmd", "dawidd", "shapedd", "kcpd", "time_forest"])
def test_a_change_of_correlation_alone_is_seen(name):
    stream = survey_stream("gauss", dims=2, intensity=1, seed=2)
    (change,), detector = stream.changes, create(name)
    detector.update_many(stream.x)
    assert change <= detector.alarms[0].position < change + 160
    assert not create("ks").update_many(stream.x).any()


def test_shapedd_tests_where_the_formulas_say():
    x = chunk(1, rows=200)
    scores = create("shapedd", l=15, test_width=40, scale=False, n_perm=10_000).row_scores(x)
    assert np.flatnonzero(scores < 1).tolist() == references.shape_candidates(
        references.gram(x), 15
    )
    assert abs(scores.argmin() - 100) <= 3


@pytest.mark.parametrize("changes", range(4))
def test_kcpd_finds_the_least_cost(changes):
    k = references.gram(chunk(1, rows=14))
    costs, starts = kcpd._segmentations(kcpd._segment_costs(k), 5)
    cost, points = references.best_segmentation(k, changes)
    assert costs[changes] == pytest.approx(cost)
    assert kcpd._changes(starts, changes) == points


@pytest.mark.parametrize("rows", [150, 5_000])
def test_kcpd_segments_a_whole_table(rows):
    detector = create("kcpd")
    found = detector.change_points(stream_for(detector, [0, 1, 0, 0.5], rows))
    assert [alarm.position for alarm in found] == pytest.approx([rows, 2 * rows, 3 * rows], abs=2)
    assert all(sorted(alarm.columns) == [1, 2] for alarm in found)
    assert detector.change_points(stream_for(detector, [0], 4 * rows)) == []


def test_kcpd_is_not_fooled_by_discrete_rows():
    coins = np.random.default_rng(0).random((4_000, 1)) < 0.1
    assert not create("kcpd").update_many(coins).any()


@pytest.mark.parametrize("columns", [3, 100])
def test_d3_agrees_with_scikit_learn(columns):
    x = np.random.default_rng(0).normal(size=(120, columns))
    x[60:, 0] += 1
    theirs = create("d3", classifier=LogisticRegression(tol=1e-8, max_iter=1_000)).score(x)
    assert create("d3").score(x) == pytest.approx(theirs, abs=1e-3)


@pytest.mark.parametrize("classifier", ["random_forest", "extra_trees", "knn", SGDClassifier()])
@pytest.mark.slow
def test_d3_takes_any_classifier(classifier):
    x = stream_for(create("d3"), [0, 1], rows=300)
    assert drifts(create("d3", classifier=classifier).update_many(x)) in ([324], [349], [374])
    scores = {create("d3", classifier=classifier).score(chunk(0)) for _ in range(2)}
    assert len(scores) == 1


@pytest.mark.parametrize(
    "method", ["one_class_svm", "lof", "isolation_forest", "kde", "gmm", "bayesian_gmm"]
)
@pytest.mark.slow
def test_each_outlier_score_sees_a_shift(method):
    x = stream_for(create("outlier"), [0, 1], rows=400)[:520]
    assert drifts(create("outlier", method=method).update_many(x)) in ([449], [499])


def test_outlier_scores_are_those_of_the_model_on_the_first_rows():
    x = chunk(1, rows=300)
    z = (x - x[:100].mean(axis=0)) / x[:100].std(axis=0)
    expected = LocalOutlierFactor(10, novelty=True).fit(z[:100]).score_samples(z[100:])
    assert create("outlier").row_scores(x) == pytest.approx(expected)


def test_a_chunk_past_the_limit_is_refused():
    with pytest.raises(DataError, match="12 to 2,000 rows"):
        create("mmd").score(np.zeros((50_000, 2)))
