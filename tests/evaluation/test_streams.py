import numpy as np
import pytest
from scipy import stats

from benchmarks.chunks import chunk_starts, mixes_concepts
from driftline.core.errors import SettingError
from driftline.evaluation import streams
from driftline.evaluation.scoring import score_alarms, score_with_baseline


def sides(stream):
    return np.split(stream.x, [stream.changes[0]])


def test_uniform_drift_moves_two_columns_and_concepts_alternate():
    stream = streams.survey_stream("uniform", rows=60_000, changes=2, seed=1)
    means = [part.mean(axis=0) for part in np.split(stream.x, stream.changes)]
    expected = 0.5 + np.outer([0, 0.125, 0], [1, 1, 0, 0, 0])
    assert np.array(means) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("kind", "correlation"), [("gauss", 0.508), ("two_squares", 0.297)])
def test_the_other_survey_streams_only_flip_a_correlation(kind, correlation):
    before, after = sides(streams.survey_stream(kind, rows=40_000, seed=1))
    found = [np.corrcoef(part.T)[0, 1] for part in (before, after)]
    assert found == pytest.approx([correlation, -correlation], abs=0.03)
    assert stats.ks_2samp(before, after).pvalue.min() > 0.001


def test_gaussian_classes_keep_to_their_ranges():
    x, y, (change,) = streams.gaussian_stream(rows=20_000, change=10_000)
    for rows, ranges in (
        (slice(change), [(0.1, 0.6), (2, 7)]),
        (slice(change, None), [(0.3, 0.9), (4, 9)]),
    ):
        for label, (low, high) in enumerate(ranges):
            means = x[rows][y[rows] == label].mean(axis=0)
            assert low * 0.9 < means.min() < means.max() < high * 1.05


def test_varying_distributions_shift_one_column_after_another():
    x, y, _ = streams.varying_distributions_stream(rows=12_000, change=2_000, pace=2_000)
    means = [
        x[start : start + 2_000][y[start : start + 2_000] == 1].mean(axis=0)
        for start in range(0, 12_000, 2_000)
    ]
    assert np.array(means) == pytest.approx(5 + 3 * np.tri(6, 5, -1), abs=0.2)
    assert x[y == 0].std() == pytest.approx(np.pi / np.sqrt(3), rel=0.03)


def test_the_hyperplane_changes_only_the_labels():
    moving = streams.hyperplane_stream(rows=4_000, change=2_000)
    still = streams.hyperplane_stream(rows=4_000, change=2_000, speed=0)
    assert np.array_equal(moving.x, still.x)
    assert np.array_equal(moving.y[:2_000], still.y[:2_000])
    assert np.mean(moving.y[3_000:] == (moving.x[3_000:, :5].mean(axis=1) > 0.5)) > 0.99


def test_rbf_centres_move_from_the_change_and_stay_in_the_cube():
    moving = streams.moving_rbf_stream(rows=4_000, change=2_000)
    moved = np.abs(moving.x - streams.moving_rbf_stream(rows=4_000, change=2_000, speed=0).x)
    assert moved[:2_000].max() == 0
    assert 0 < moved[2_000:].max(axis=1).min() < moved.max() <= 1


def test_drift_is_induced_in_the_chosen_columns():
    x = np.random.default_rng(0).random((700, 8))
    y = x[:, 2] + x[:, 5] > 1
    top = streams.informative_columns(x, y)
    assert sorted(top) == [2, 5]
    assert not {2, 5} & set(streams.informative_columns(x, y, "bottom"))
    before, after = sides(streams.induce_sudden(x, y, top, 400))
    assert np.array_equal(before, x[:400])
    assert np.array_equal(after, x[400:, [0, 1, 5, 3, 4, 2, 6, 7]])
    gradual = streams.induce_gradual(x, y, top)
    factors = np.repeat(np.linspace(1, 2, 11), 64)[:700]
    assert gradual.changes == (64,)
    assert gradual.x[:, 2] == pytest.approx(np.minimum(x[:, 2] * factors, 1))
    assert np.array_equal(gradual.x[:, 0], x[:, 0])
    with pytest.raises(SettingError, match="at least two"):
        streams.induce_sudden(x, y, top[:1], 400)


def test_a_late_second_alarm_is_false():
    assert score_alarms([1_010, 5_000], [1_000]) == ([10], 0, 1)
    assert score_alarms([900, 1_010, 1_020, 4_500], [1_000, 3_000]) == ([10], 1, 3)
    assert score_alarms([], []).f1 == 1


def test_blind_alarms_are_shown_to_score_well_when_changes_are_frequent():
    changes = np.arange(100, 10_000, 100)
    scores = score_with_baseline(changes + 5, changes, rows=10_000)
    assert scores["periodic"].f1 > 0.95
    assert scores["detector"].mean_delay == 5 < scores["periodic"].mean_delay


def test_chunks_are_positive_when_they_mix_concepts():
    starts = chunk_starts(750)
    assert starts[mixes_concepts(starts, 150, [300])].tolist() == [200, 250]
    assert starts[-1] == 600
