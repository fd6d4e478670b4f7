import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics as reference

from driftline import backtest
from driftline.core.errors import DataError
from driftline.evaluation.demo import run_demo
from tests.pipeline.streams import flipping, messy


def pieces_of(rows, size=317):
    return (rows[start : start + size] for start in range(0, len(rows), size))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.slow
def test_class_metrics_match_scikit_learn(classes):
    rows, labels = messy()
    labels = [label if classes == 3 else label.replace("rare", "no") for label in labels]
    result = backtest(pieces_of(rows), labels, model="linear", beta=2, score_from=200, time="at")
    frame = result.predictions_frame("pandas")[200:]
    truth, chosen, names = frame.label, frame.prediction, sorted(set(labels))
    p = frame[[f"p_{name}" for name in names]].to_numpy()
    average = {"average": "macro"} if classes == 3 else {"pos_label": "yes"}
    true_p = p[np.arange(len(p)), np.searchsorted(names, truth)]
    area = reference.roc_auc_score(truth, p if classes == 3 else p[:, 1], multi_class="ovr")
    assert result.metrics == pytest.approx(
        {
            "accuracy": reference.accuracy_score(truth, chosen),
            "balanced_accuracy": reference.balanced_accuracy_score(truth, chosen),
            "precision": reference.precision_score(truth, chosen, **average),
            "recall": reference.recall_score(truth, chosen, **average),
            "f_beta": reference.fbeta_score(truth, chosen, beta=2, **average),
            "roc_auc": pytest.approx(area, abs=1e-4),
            "mcc": reference.matthews_corrcoef(truth, chosen),
            "kappa": reference.cohen_kappa_score(truth, chosen),
            "log_loss": -np.log(np.maximum(true_p, 1e-15)).mean(),
        }
    )


def test_quantity_metrics_and_the_last_label_baseline():
    x, y = flipping(1000, regress=True)
    result = backtest(pieces_of(x), y, model="linear", label_delay=400)
    predicted, truth = result.predictions_frame()["prediction"].to_numpy()[401:], y[401:]
    rmse, last_rmse = (reference.root_mean_squared_error(truth, p) for p in (predicted, y[:-401]))
    assert result.baseline["rmse"] == pytest.approx(last_rmse)
    assert result.metrics == pytest.approx(
        {
            "mae": reference.mean_absolute_error(truth, predicted),
            "rmse": rmse,
            "nmae": np.abs(truth - predicted).sum() / np.abs(truth).sum(),
            "nrmse": rmse / np.abs(truth).mean(),
            "skill": 100 * (1 - rmse / last_rmse),
        }
    )


def test_a_missing_prediction_is_wrong_and_an_unlabelled_row_is_not_scored():
    result = backtest(np.ones((5, 1)), ["a", "a", None, "a", "a"], model="hoeffding", label_delay=1)
    assert result.predictions_frame()["prediction"].to_list() == [None, None, "a", "a", "a"]
    assert result.metrics["accuracy"] == result.baseline["accuracy"] == 0.5
    assert result.stealthy.status().labels == 4


def test_a_timed_delay_gives_each_label_after_the_first_row_that_late():
    rows = [
        {"at": 60 * minute, "y": float(i)} for i, minute in enumerate([0, 1, 9, 10, 11, 30, 31])
    ]
    result = backtest(
        pieces_of(rows, 2), "y", time="at", task="regress", model="linear", label_delay="10m"
    )
    means = [None, None, None, None, 0, 0.5, 2]
    assert result.predictions_frame()["prediction"].to_list() == means


@pytest.mark.parametrize(
    ("data", "target", "message"),
    [
        (pd.DataFrame({"a": [1], "b": [2]}), "y", "no column 'y'; the columns are: a, b"),
        (pl.DataFrame({"a": [], "y": []}), "y", "no rows"),
        (np.ones((3, 1)), [1, 0], "2 labels for 3 rows"),
        ([{"a": 1, "y": 0}, {"a": "one", "y": 0}], "y", "row 1, field 'a'"),
    ],
)
def test_bad_data_is_named(data, target, message):
    with pytest.raises(DataError, match=message):
        backtest(data, target, model="hoeffding")


def test_the_result_reads_well():
    result = backtest(*flipping(), model="linear", detector="adwin", policy="since_drift")
    assert "drifts: 1, retrains: 1" in repr(result)
    assert f"{result.metrics['mcc']:.4f}" in repr(result)
    assert result.events_frame()["type"].to_list()[:2] == ["fit", "drift"]
    assert list(result.metrics_frame("pandas").columns) == ["metric", "model", "last_label"]


@pytest.mark.slow
def test_the_demo_finds_each_change_and_beats_the_frozen_model():
    demo = run_demo()
    for change in demo.changes:
        assert any(0 <= drift.row - change.row < 1000 for drift in demo.adaptive.drifts)
    errors = [1 - run.metrics["accuracy"] for run in (demo.adaptive, demo.frozen)]
    assert errors[0] < 0.6 * errors[1]
