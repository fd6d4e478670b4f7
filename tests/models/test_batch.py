"""Exported models against the libraries that fitted them."""

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.svm import SVC

from driftline import models
from driftline.core import neutrosophic
from driftline.core.rows import CATEGORICAL, CLOCK, Layout
from driftline.models.fitting import resample, thin
from driftline.models.flat_trees import from_lightgbm, tree_answers
from driftline.models.linear import ridge
from tests.models.streams import error, fitted, mixed


def without_doubt(answers, rows):
    return (answers * (rows + 1) - 1 / answers.shape[1]) / rows if answers.shape[1] > 1 else answers


@pytest.mark.parametrize(("objective", "classes"), [("l2", 0), ("binary", 2), ("multiclass", 4)])
def test_flat_trees_answer_as_lightgbm_does(objective, classes):
    x, y, layout = mixed(3_000, classes)
    x[:, 2] += 6 * np.random.default_rng(0).integers(0, 15, len(x))  # subsets of several words
    outputs = np.arange(layout.outputs)[classes == 2 :]
    params = {"objective": objective, "num_class": len(outputs), "verbosity": -1, "num_threads": 1}
    booster = lightgbm.train(params, lightgbm.Dataset(x, y, categorical_feature=[2]), 20)
    trees = from_lightgbm(booster.model_to_string(), np.zeros(layout.outputs), outputs, 4)
    trees.check(layout)
    x[::9, 2] = 5_000
    answers = np.empty((len(x), layout.outputs))
    tree_answers(trees, x, classes > 0, answers)
    np.testing.assert_allclose(answers[:, outputs], np.c_[booster.predict(x)], atol=1e-12)
    np.testing.assert_allclose(trees.gain, booster.feature_importance("gain"), rtol=1e-4)


def test_lightgbm_sends_a_first_missing_value_with_the_majority():
    x = np.c_[np.r_[np.zeros(30), np.full(170, 9.0)], np.ones(200)]
    model = fitted(models.create("lightgbm"), x, 1.0 * (x[:, 0] > 0), Layout.numeric(2, 2))
    assert model.predict(np.array([[np.nan, 1.0]]))[0, 1] > 0.9
    assert model.used_columns().tolist() == [True, False]


@pytest.mark.parametrize("name", ["lightgbm", "linear", "mlp", "nsvm"])
def test_a_hundred_rows_teach_categories_and_no_class_is_impossible(name):
    x = np.c_[np.arange(100.0) % 8]
    y = np.where(np.isin(x[:, 0], [1, 4, 6]), 1.0, 3.0)
    answers = fitted(models.create(name), x, y, Layout(("a",), (CATEGORICAL,), 4)).predict(x)
    assert error(answers, y) == 0
    np.testing.assert_allclose(answers[:, [0, 2]], 1 / 404, rtol=1e-6)


@pytest.mark.parametrize("shape", [(50, 4), (6, 20)])
def test_ridge_matches_scikit_learn(shape):
    rng = np.random.default_rng(0)
    x, y, weights = rng.normal(3, 1, shape), rng.normal(size=(shape[0], 2)), rng.random(shape[0])
    expected = Ridge(0.7).fit(x, y, weights)
    np.testing.assert_allclose(
        ridge(x, y, weights, 0.7), np.vstack([expected.coef_.T, expected.intercept_]), atol=1e-9
    )


@pytest.mark.parametrize(
    ("name", "library", "classes"),
    [
        ("linear", LogisticRegression, 2),
        ("linear", LogisticRegression, 3),
        ("mlp", MLPClassifier, 2),
        ("mlp", MLPClassifier, 3),
        ("mlp", MLPRegressor, 0),
    ],
)
def test_layers_answer_as_scikit_learn_does(name, library, classes, monkeypatch):
    made, fit = [], library.fit
    monkeypatch.setattr(library, "fit", lambda *args, **kw: made.append(fit(*args, **kw)))
    x, y, layout = mixed(200, classes)
    model = fitted(models.create(name, **{"hidden": (8, 5)} if name == "mlp" else {}), x, y, layout)
    dense = model.encoding.apply(x)
    if classes:
        expected = made[0].predict_proba(dense)
    else:
        expected = np.c_[made[0].predict(dense) * y.std() + y.mean()]
    np.testing.assert_allclose(without_doubt(model.predict(x), 200), expected, atol=1e-9)


def test_linear_learns_a_daily_curve():
    hours = np.c_[np.arange(480) / 2 % 24]
    y = np.cos(hours[:, 0] * np.pi / 6)
    model = fitted(models.create("linear"), hours, y, Layout(("hour",), (CLOCK,)))
    assert error(model.predict(hours), y) < 0.2


@pytest.mark.parametrize("classes", [2, 4])
def test_nsvm_is_scikit_learns_svm_under_neutrosophic_weights(classes):
    x, y, layout = mixed(200, classes)
    model = fitted(models.create("nsvm", c=3.0, gamma=0.125), x, y, layout)
    dense = model.encoding.apply(x)
    weights = neutrosophic.weights(dense, y.astype(int), classes)
    svm = SVC(C=3.0, gamma=0.125, decision_function_shape="ovo").fit(dense, y, weights)
    decisions = np.zeros((200, classes, classes))
    first, second = np.triu_indices(classes, 1)
    decisions[:, first, second] = np.c_[svm.decision_function(dense)] * (-1 if classes == 2 else 1)
    decisions -= decisions.transpose(0, 2, 1).copy()
    odds = 1 / np.exp(-model.machine.sharpness * decisions).sum(axis=2)
    expected = odds / odds.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(without_doubt(model.predict(x), 200), expected, atol=1e-9)


def test_nsvm_is_calibrated_and_caps_its_rows():
    x, y, layout = mixed(3_000, 2)
    y = np.where(np.random.default_rng(1).random(3_000) < 0.15, 1 - y, y)
    model = fitted(models.create("nsvm", max_rows=500), x[:2_000], y[:2_000], layout)
    answers = model.predict(x[2_000:])
    assert len(model.machine.owners) <= 500
    assert answers.max(axis=1).mean() == pytest.approx(1 - error(answers, y[2_000:]), abs=0.07)


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=50), st.integers(0, 99))
def test_resampling_keeps_the_order_and_is_within_one_of_each_weight(weights, seed):
    weights = np.array(weights)
    chosen = resample(weights, seed)
    assert np.all(np.diff(chosen) >= 0)
    assert np.abs(np.bincount(chosen, minlength=len(weights)) - weights / weights.mean()).max() <= 1


def test_thinning_keeps_each_groups_share_of_the_weight():
    weights = np.r_[np.full(100, 20.0), np.full(9_900, 0.5)]
    kept, raised = thin(weights, 1_000, seed=0)
    assert len(kept) == 1_000
    assert raised[kept < 100].sum() / 1_000 == pytest.approx(2_000 / 6_950, abs=0.02)
