"""The blend's kernels beside its slow twin, at every step."""

import numpy as np
import pytest

from driftline.models import Training
from driftline.models.blend.buffer import MISSING
from driftline.models.blend.gradient_boosting import BoostingParams, boost
from driftline.models.blend.model import Blend
from tests.blend import plain
from tests.blend.test_members import interleaved, run
from tests.models.streams import mixed


@pytest.mark.parametrize(("classes", "delay", "size"), [(3, 9, 640), (2, 0, 100), (0, 30, 360)])
@pytest.mark.slow
def test_features_members_and_mix_match_at_every_row(classes, delay, size):
    x, y, layout = mixed(500 + size, classes)
    hours = np.arange(len(y)) + np.arange(len(y)) // 50  # now and then an hour is missing
    x[:, 3], time = np.sin(hours * np.pi / 12) + x[:, 3] / 10, 3_600.0 * hours
    y[1::3] = y[:-1:3] + (0 if classes else x[1::3, 3])  # so that the trees use earlier labels
    past = run(x[:500], y[:500], layout, delay, time[:500])[1]._replace(y=y[:500])
    model = Blend().start(layout, 4)
    model.fit(Training(past, np.ones(500), np.zeros(4), np.ones(4), 4))
    trees, (x, y, time) = model.fitted_trees(), (x[500:], y[500:], time[500:])
    assert trees["booster" if classes else "change"]["input_gains"][: plain.FEATURES].any()

    rows = model.blank_rows(size)._replace(x=x, time=time)
    model.run(rows, *interleaved(y, delay))
    twin = plain.blend(x, y, time, layout.categorical, classes, trees, delay, seed=4)
    for row, (features, predictions, answer) in enumerate(twin):
        where = {"err_msg": f"row {row}"}
        np.testing.assert_allclose(rows.history_features[row], features, 1e-6, 1e-6, **where)
        ours = rows.member_predictions[row, : len(predictions)]
        np.testing.assert_allclose(ours, predictions, 0, 5e-4, **where)
        np.testing.assert_allclose(rows.answer[row], answer, 0, 5e-4, **where)
    assert row == size - 1


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.slow
def test_the_fitted_trees_match_after_every_round(classes):
    x, y, layout = mixed(700, classes)
    x = np.c_[x, np.random.default_rng(1).normal(size=(700, 20))]  # more than a tree draws
    categorical = np.r_[layout.categorical, np.zeros(20, bool)]
    # Coarse values, since rounding decides between thresholds that part the drawn rows alike.
    x, weights = np.float32(x.round().clip(-2, 5)), np.linspace(0.5, 1.5, len(y))
    targets = 1.0 * (np.c_[:classes] == y) if classes else y[None]
    given, params = (categorical, targets, weights), BoostingParams(6, 3, 0.3, 5.0)
    inputs = np.nan_to_num(x, nan=MISSING)
    trees = boost(inputs, *given, params, np.random.default_rng(0))
    expected, gains = plain.boost(x, *given, *params[:4], np.random.default_rng(0))
    scores = trees.base
    for tree, wanted in enumerate(expected):
        nodes = np.ones(len(x), int)
        for _ in range(params.depth):
            values = inputs[np.arange(len(x)), trees.inputs[tree, nodes]]
            low, high = trees.bounds[tree, nodes].T
            nodes = 2 * nodes + ((low < values) & (values <= high))
        scores = scores + trees.leaves[tree, nodes - 2**params.depth]
        np.testing.assert_allclose(scores, wanted, 0, 1e-5, err_msg=f"tree {tree}")
    np.testing.assert_allclose(trees.gains, gains, 1e-4)
