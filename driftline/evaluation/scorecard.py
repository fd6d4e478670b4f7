"""Scores a backtest's answers, beside those of repeating the last known label."""

from typing import Any, NamedTuple

import numpy as np

from driftline.evaluation.forecast_metrics import PanelScores
from driftline.evaluation.metrics import ClassScores, Metrics, QuantityScores, skill
from driftline.inputs.calls import Call
from driftline.inputs.targets import Targets
from driftline.pipeline.output import Predictions
from driftline.pipeline.steps import Steps


class Piece(NamedTuple):
    """Some consecutive rows of a backtest."""

    predictions: Predictions  # their ids are the row numbers
    labels: list[Any]  # the classes that `truth` and `predicted` index; empty for regression
    truth: np.ndarray  # NaN without a label
    predicted: np.ndarray  # NaN while nothing was known
    time: np.ndarray

    @property
    def errors(self) -> np.ndarray:
        """1 for a wrong or missing class, or the absolute error; NaN where there is no label."""
        if self.labels:
            return np.where(np.isnan(self.truth), np.nan, self.truth != self.predicted)
        return np.abs(self.truth - self.predicted)


class Scorecard:
    """Classes go by their indexes here, since a label is scored before the engine may know it."""

    def __init__(self, score_from: int, beta: float, panel: PanelScores) -> None:
        self._panel = panel
        self._unscored, self._beta = score_from, beta
        self._classes = ClassScores(), ClassScores()  # the model's, the baseline's
        self._quantities = QuantityScores(), QuantityScores()
        self._last_label = np.nan

    def add(self, targets: Targets, call: Call, predictions: Predictions, steps: Steps) -> Piece:
        truth, time, predicted = call.labels.values, call.batch.time, predictions.served.chosen
        baseline = self._last_labels(steps)
        scored = np.flatnonzero(~np.isnan(truth[self._unscored :])) + self._unscored
        self._unscored = max(self._unscored - len(truth), 0)
        if targets.task == "regress":
            for scores, answers in zip(self._quantities, (predicted, baseline), strict=True):
                scores.add(truth[scored], answers[scored])
            self._panel.add(time[scored], truth[scored], predicted[scored])
        elif targets.task == "classify":
            indexes = targets.learned_indexes()
            predicted = np.append(indexes, np.nan)[_indexes(predicted)]
            probabilities = np.zeros((len(scored), len(targets.codes)))
            probabilities[:, indexes] = predictions.probabilities[scored]
            probabilities[np.isnan(predicted[scored])] = np.nan
            true = _indexes(truth[scored])
            self._classes[0].add(true, _indexes(predicted[scored]), probabilities)
            self._classes[1].add(true, _indexes(baseline[scored]))
        return Piece(predictions, list(targets.spellings), truth, predicted, time)

    def metrics(self, targets: Targets) -> tuple[Metrics, Metrics]:
        """The model's and the baseline's."""
        if targets.task == "regress":
            model, baseline = (scores.metrics() for scores in self._quantities)
            model["skill"] = skill(model["rmse"], baseline["rmse"])
            return {**model, **self._panel.metrics()}, baseline
        positive = targets.positive(targets.spellings)
        model, baseline = (scores.metrics(positive, self._beta) for scores in self._classes)
        return model, baseline

    def _last_labels(self, steps: Steps) -> np.ndarray:
        is_label = ~np.isnan(steps.label)
        known = np.append(self._last_label, steps.label[is_label])
        self._last_label = known[-1]
        return known[np.cumsum(is_label)[~is_label]]


def _indexes(codes: np.ndarray) -> np.ndarray:
    return np.nan_to_num(codes, nan=-1).astype(np.int64)
