import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from driftline.adapters.sklearn import StealthyClassifier, StealthyRegressor


@parametrize_with_checks([StealthyClassifier(), StealthyRegressor()])
@pytest.mark.slow
def test_passes_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", ["auto", "linear", "lightgbm"])
def test_rows_sorted_by_class_are_still_learned(model):
    assert cross_val_score(StealthyClassifier(model), *load_iris(return_X_y=True)).mean() > 0.8


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_keeps_its_text_columns(frame):
    rng = np.random.default_rng(0)
    city = rng.choice(["Oslo", "Rome", "Lima"], 400)
    X, y = frame({"noise": rng.normal(size=400), "city": city}), np.where(city == "Rome", "y", "n")
    fitted = StealthyClassifier("lightgbm").fit(X, y)
    assert fitted.score(X, y) == 1
    assert list(fitted.feature_names_in_) == ["noise", "city"]


def test_partial_fit_follows_a_drift():
    rng = np.random.default_rng(0)
    estimator = StealthyClassifier("linear", "adwin", "since_drift")
    for batch in range(20):
        X = rng.normal(size=(100, 2))
        y = np.where((X[:, 0] > 0) ^ (batch >= 10), "up", "down")
        estimator.partial_fit(X, y, classes=["up", "down", "never"])
    assert estimator.score(X, y) > 0.9
    assert list(estimator.classes_) == ["down", "never", "up"]
    assert not estimator.predict_proba(X)[:, 1].any()
