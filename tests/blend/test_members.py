"""Each part of the blend beside a plain version of what it should compute."""

import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression

from driftline.core.rows import CATEGORICAL, NUMERIC, Layout
from driftline.features import history
from driftline.features.history import HISTORY_WIDTH, LOOKBACK
from driftline.models.blend import neighbours
from driftline.models.blend.buffer import usable_inputs
from driftline.models.blend.ensemble import member_slices
from driftline.models.blend.member import MemberSteps
from driftline.models.blend.mixer import Mixer
from driftline.models.blend.model import Blend
from tests.models.streams import error, fitted, mixed, served


def interleaved(y, delay):
    size = len(y)
    order = np.argsort(np.r_[np.arange(size), np.arange(size) + delay + 0.5], kind="stable")
    return order % size, np.where(order < size, np.nan, y[order % size])


def run(x, y, layout, delay=0, time=None):
    model = Blend().start(layout, 0)
    rows = model.blank_rows(len(y))._replace(x=x)
    rows.time[:] = np.nan if time is None else time
    model.run(rows, *interleaved(y, delay))
    return model, rows


def predicted_by(rows, name, classes):
    places = next(at for kind, at in member_slices(classes).items() if kind.name == name)
    return rows.member_predictions[:, places]


def mix(predictions, y, classify):
    count = predictions.shape[1]
    mixer, answers = Mixer(np.arange(count), np.ones(count)), np.empty(predictions.shape[::2])
    slots, labels = interleaved(y, 0)
    x = np.zeros((len(slots), HISTORY_WIDTH), np.float32)
    mixer.run(
        MemberSteps(x, labels, slots, slots, predictions.astype(np.float32), classify, True),
        answers,
    )
    return mixer.kalman.weights, answers


@pytest.mark.parametrize("delay", [0, 30])
def test_history_features_hold_only_what_was_known_when_serving(delay):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(500, 1)).cumsum(axis=0), rng.normal(size=500)
    features = run(x, y, Layout.numeric(1), delay, time=np.arange(500) * 3_600.0)[
        1
    ].history_features
    t = np.arange(250, 500)
    newest, days = t - delay - 1, 24 * (1 + delay // 24)
    expected = {
        history.LAST_LABEL: y[newest],
        history.LAST_CHANGE: y[newest] - y[newest - 1],
        history.LABEL_AGE: t - newest,
        history.DAY_LABEL: y[t - days],
        history.WEEK_CHANGE: y[t - 168] - y[newest - 168],
        history.DEVIATIONS: x[t, 0] - x[t - 1, 0],
        history.DEVIATIONS + 1: [
            x[i, 0] - x[i - 1 :: -1, 0] @ (5 / 6) ** np.arange(i) / 6 for i in t
        ],
    }
    for feature, values in expected.items():
        np.testing.assert_allclose(features[t, feature], values, atol=1e-5)


def test_a_categorys_rate_follows_its_labels_among_a_thousand_others():
    rng = np.random.default_rng(0)
    codes = np.where(rng.random(3000) < 0.1, 7, rng.integers(8, 1000, 3000))
    y = (rng.random(3000) < np.where(codes == 7, 0.9, 0.2)) * 1.0
    rows = run(codes[:, None] * 1.0, y, Layout(("c",), (CATEGORICAL,), 2))[1]
    rates = rows.history_features[:, history.CATEGORY_EFFECTS]
    assert rates[codes == 7][-1] == pytest.approx(0.9 - 0.27, abs=0.1)
    assert np.abs(rates[codes != 7]).max() < 0.2


def test_deviations_are_used_only_where_a_row_says_something_of_the_next():
    noise = np.random.default_rng(0).normal(size=(1000, 2))
    x = np.column_stack([noise[:, 0], noise[:, 1].cumsum()])
    buffer = run(x, noise[:, 0], Layout.numeric(2))[0].ensemble.buffer
    usable = usable_inputs(buffer.x[:1000])
    assert usable[history.DEVIATIONS : history.DEVIATIONS + 6].tolist() == [False] * 3 + [True] * 3


def test_neighbours_match_a_plain_search():
    """With no more rows than lanes, the search is exact but for the bits that hold the age."""
    x, y = np.random.default_rng(0).normal(size=(2, neighbours.LANES, 3))
    model, rows = run(x, y[:, 0].copy(), Layout.numeric(3))
    buffer, query = (
        model.ensemble.buffer,
        model.blank_rows(1)._replace(x=np.array([[0.3, -1, 0.5]])),
    )
    model.run(query, np.zeros(1, np.int64), np.full(1, np.nan))
    centre, gain = (buffer.scales[field][HISTORY_WIDTH:] for field in ("centre", "inverse_spread"))
    z = (np.vstack([x, query.x]) - centre) * gain
    z /= 1 + np.abs(z) / 8
    distances = (
        np.abs(z[:-1] - z[-1]) @ buffer.importance[HISTORY_WIDTH:] ** neighbours.IMPORTANCE_POWER
    )
    nearest = np.argsort(distances)[: neighbours.NEAREST]
    weights = np.exp(-neighbours.SHARPNESS * (1 - distances.min() / distances[nearest]))
    expected = np.average(y[nearest, 0], weights=weights)
    assert predicted_by(query, "neighbours", 0)[0, -1, 0] == pytest.approx(expected, abs=0.02)
    assert np.isfinite(rows.answer).all()


@pytest.mark.parametrize("classes", [0, 2, 5])
@pytest.mark.slow
def test_the_booster_is_about_as_good_as_scikit_learns(classes):
    x, y, layout = mixed(4000, classes)
    ours = fitted(Blend(), x[:3000], y[:3000], layout).predict(x[3000:])
    kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
    peer = kind(max_iter=50, categorical_features=[2]).fit(x[:3000], y[:3000])
    theirs = peer.predict_proba(x[3000:]) if classes else peer.predict(x[3000:])[:, None]
    assert error(ours, y[3000:]) < error(theirs, y[3000:]) * 1.1 + 0.015


def test_the_booster_finds_two_columns_among_five_hundred():
    x = np.random.default_rng(0).normal(size=(2500, 500))
    y = ((x[:, 17] > 0) & (x[:, 400] < 0.5)) * 1.0
    model = fitted(Blend(), x[:2000], y[:2000], Layout.numeric(500, 2))
    assert error(model.predict(x[2000:]), y[2000:]) < 0.03


@pytest.mark.parametrize("name", ["neighbours", "network"])
@pytest.mark.parametrize("classes", [0, 3])
def test_each_online_member_learns_without_a_fit(name, classes):
    x, y, layout = mixed(3000, classes)
    predicted = predicted_by(run(x, y, layout)[1], name, classes)[2000:]
    assert max(error(predicted[:, at], y[2000:]) for at in range(predicted.shape[1])) < 0.5


def test_prototypes_average_the_noise_out_of_clouds():
    rng = np.random.default_rng(0)
    centres, cloud = rng.normal(size=(40, 20)), rng.integers(40, size=5000)
    x, y = centres[cloud] + rng.normal(size=(5000, 20)), cloud % 4 * 1.0
    rows = run(x, y, Layout.numeric(20, 4))[1]
    means, single = (
        predicted_by(rows, name, 4)[3000:, -1] for name in ("prototypes", "neighbours")
    )
    assert error(means, y[3000:]) < 0.9 * error(single, y[3000:])


def test_runs_of_a_fixed_length_are_learnt():
    y = np.arange(1500) // 7 % 2 * 1.0
    rows = run(np.zeros((1500, 1)), y, Layout.numeric(1, 2))[1]
    assert error(predicted_by(rows, "sequence", 2)[500:, -1], y[500:]) == 0


def test_the_mixer_finds_the_weights_of_logistic_regression():
    rng = np.random.default_rng(0)
    predictions = log_softmax(rng.normal(0, 2, (6000, 3, 2)), axis=2)
    y = (rng.random(6000) < softmax(np.array([0.9, 0, -0.3]) @ predictions, axis=1)[:, 1]) * 1.0
    expected = LogisticRegression(C=1e6, fit_intercept=False).fit(predictions @ [-1, 1], y).coef_[0]
    np.testing.assert_allclose(mix(predictions, y, classify=True)[0], expected, atol=0.1)


def test_a_wild_vote_or_label_does_not_throw_the_mixer():
    rng = np.random.default_rng(0)
    y = rng.normal(size=3000)
    predictions = (
        y[:, None, None] + rng.normal(size=(3000, 5, 1)) * np.array([0.1, 1, 1, 1, 1])[:, None]
    )
    predictions[::50, 4], y[1000] = 1e20, 1e25
    assert np.abs(mix(predictions, y, classify=False)[1][2000:, 0] - y[2000:]).mean() < 0.15


@pytest.mark.parametrize("classes", [0, 3])
def test_cuts_change_no_bit_after_the_memory_has_wrapped(classes):
    """A member that read a label stored ahead of its step would answer differently here."""
    x, y, layout = mixed(2 * LOOKBACK, classes)
    cuts = np.sort(np.random.default_rng(0).integers(0, 2 * len(y), 400))
    whole, cut = (served(Blend().start(layout, 0), x, y, 3, at)[0] for at in ((), cuts))
    np.testing.assert_array_equal(whole, cut)


def test_a_column_of_each_kind_can_come_late():
    x, y, layout = mixed(1500, 2)
    model = served(Blend().start(Layout(("d",), (NUMERIC,), 2), 0), x[:500, 3:].copy(), y[:500])[1]
    model.grow(Layout(tuple("dabc"), (NUMERIC, *layout.kinds[:3]), 2))
    x, y = np.tile(np.roll(x, 1, axis=1), (2, 1)), np.tile(y, 2)
    assert error(served(model, x, y)[0][1000:1500], y[1000:1500]) < 0.15
