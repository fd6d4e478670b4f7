import numpy as np
import pytest
from river import forest, tree
from river.datasets import synth
from sklearn.linear_model import Ridge

from driftline import models
from driftline.core.rows import CATEGORICAL, Layout
from driftline.models import arf
from driftline.models.online_trees import tree_model as growth
from tests.models import plain
from tests.models.streams import error, mixed, restored, served


def started(name, layout, **settings):
    return models.create(name, **settings).start(layout, 0)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.slow
def test_hoeffding_matches_its_plain_twin_at_every_row(classes):
    x, y, layout = mixed(700, classes)
    answers, model = served(started("hoeffding", layout, grace_period=30, tie=0.25), x, y)
    twin, expected = plain.Tree(layout.categorical, np.zeros(classes), tie=0.25), []
    for row, label in zip(x, y.astype(int), strict=True):
        expected.append(twin.leaf(row).answer(row))
        twin.leaf(row).learn(row, label)
    assert model.forest.sizes[0] >= 4
    np.testing.assert_allclose(answers, expected, atol=1e-9)


@pytest.mark.parametrize("period", [1, 7])
@pytest.mark.slow
def test_dwm_matches_its_plain_twin_at_every_row(period):
    x, y, layout = mixed(200, 3)
    answers, _ = served(started("dwm", layout, period=period), x, y)
    votes = plain.weighted_majority(x, y.astype(int), layout.categorical, 3, period=period)
    smoothed = np.array(list(votes)) + 0.25 / 3
    np.testing.assert_allclose(answers, smoothed / smoothed.sum(axis=1, keepdims=True))


def test_condor_matches_its_plain_twin_at_every_row():
    rng = np.random.default_rng(0)
    x = rng.normal(5, [1, 30], (200, 2))
    y = x @ [2, 0.1] + rng.normal(size=200)
    settings = {"models": 4, "epoch": 16, "shrinkage": 3.0, "delta": 1e-30}
    answers, _ = served(started("condor", Layout.numeric(2), **settings), x, y)
    inputs = np.column_stack([x, np.ones(200)])
    pool, shares, scale, usual, start, made = np.zeros((1, 3)), np.ones(1), 0, 0, 0, 0
    for now in range(200):
        opinions = pool @ inputs[now]
        assert answers[now, 0] == pytest.approx(shares @ opinions)
        shares *= np.exp(-0.75 * (opinions - y[now]) ** 2 / ((opinions - y[now]) ** 2 + usual))
        shares /= shares.sum()
        if now + 1 - start == min(2**made, 16):
            epoch, prior = slice(start, now + 1), shares @ pool
            residuals = y[epoch] - inputs[epoch] @ prior
            scale = np.maximum(x[epoch].std(axis=0), 0.9 * scale)
            fit = Ridge(3.0).fit(x[epoch] / (scale + 1e-300) * (scale > 0), residuals)
            newest = prior + np.r_[fit.coef_ / (scale + 1e-300), fit.intercept_]
            pool = np.vstack([pool[:made], newest])[-4:]
            shares, usual = np.ones(len(pool)) / len(pool), 4 * np.median(abs(residuals)) ** 2
            start, made = now + 1, made + 1


@pytest.mark.parametrize(
    ("name", "peer", "stream"),
    [
        ("hoeffding", tree.HoeffdingTreeClassifier(), synth.Waveform(seed=7)),
        ("hoeffding", tree.HoeffdingTreeClassifier(), synth.Agrawal(1, seed=7)),
        ("arf", forest.ARFClassifier(seed=0), synth.SEA(noise=0.1, seed=7)),
        ("arf", forest.ARFClassifier(seed=0), synth.Waveform(seed=7)),
        ("arf", forest.ARFRegressor(seed=0), synth.Friedman(seed=7)),
    ],
)
@pytest.mark.slow
def test_is_within_a_point_of_river_or_better(name, peer, stream):
    is_numeric = isinstance(peer, forest.ARFRegressor)
    pairs, theirs = list(stream.take(1_500 if is_numeric else 5_000)), []
    for row, label in pairs:
        theirs.append(peer.predict_one(row) or 0)
        peer.learn_one(row, label)
    x = np.array([list(row.values()) for row, _ in pairs], float)
    y = np.array([label for _, label in pairs], float)
    layout = Layout.numeric(x.shape[1], 0 if is_numeric else int(y.max()) + 1)
    theirs = np.c_[theirs] if is_numeric else np.eye(layout.classes)[np.array(theirs, int)]
    assert error(served(started(name, layout), x, y)[0], y) < error(theirs, y) + 0.01


@pytest.mark.parametrize(("name", "classes"), [("arf", 2), ("arf", 0), ("dwm", 2), ("condor", 2)])
def test_recovers_from_a_flip_by_itself(name, classes):
    x, y, layout = mixed(4_000, classes)
    y[3_000:] = 1 - y[3_000:]
    answers, _ = served(started(name, layout), x, y)
    assert error(answers[3_500:], y[3_500:]) < 2 * error(answers[2_500:3_000], y[2_500:3_000])


def test_the_forest_repeats_rows_by_poissons_law():
    state = np.zeros(1, np.uint64)
    draws = [arf._repeats(state) for _ in range(10_000)]
    assert (np.mean(draws), np.var(draws)) == pytest.approx((6, 6), abs=0.25)


@pytest.mark.parametrize("classes", [2, 0])
def test_a_tree_parts_categories_that_share_a_bucket(classes):
    codes = np.random.default_rng(0).integers(0, 80, 20_000)
    y = np.random.default_rng(1).integers(0, 2, 80)[codes].astype(float)
    model = started("hoeffding", Layout(("a",), (CATEGORICAL,), classes))
    assert error(served(model, np.c_[codes].astype(float), y)[0][-2_000:], y[-2_000:]) < 0.03


def test_a_tree_learns_from_what_is_missing():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 1_000).astype(float)
    x = np.c_[np.where(y, np.nan, rng.normal(size=1_000)), rng.normal(size=1_000)]
    answers, _ = served(started("hoeffding", Layout.numeric(2, 2)), x, y)
    assert error(answers[300:], y[300:]) == 0


@pytest.mark.parametrize("name", ["hoeffding", "arf"])
def test_trees_stop_at_the_node_limit(name):
    x, y, layout = mixed(3_000, 2)
    _, model = served(started(name, layout, max_nodes=11, grace_period=10, tie=1.0), x, y)
    assert model.forest.sizes.max() == model.forest.capacity == 6


def test_trees_stay_within_the_memory_limit_as_classes_appear(monkeypatch):
    monkeypatch.setattr(growth, "MAX_BYTES", 50_000)
    x, y, layout = mixed(3_000, 2)
    _, model = served(started("hoeffding", layout, grace_period=10, tie=1.0), x, y)
    assert 40_000 < sum(array.nbytes for array in model.forest) <= 50_100
    model.grow(layout._replace(classes=50))
    _, model = served(restored(model), x, y)
    assert sum(array.nbytes for array in model.forest) <= 50_100
