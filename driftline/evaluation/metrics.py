"""Scores that add up piece by piece, so that memory does not grow with the stream."""

import math

import numpy as np

from driftline.core.jit import kernel

Metrics = dict[str, float | None]  # None where a score is undefined

_MIN_PROBABILITY = 1e-15
_LOGIT_RANGE = 40.0
_RANK_CELLS = 1 << 21  # shared by the classes; with two, a bin is 0.00008 wide in log-odds


class ClassScores:
    """Classes are numbered from 0. A missing prediction (-1) is wrong."""

    def __init__(self) -> None:
        self._confusion = np.zeros((0, 1), np.int64)  # [true, chosen]; the last is "none"
        self._ranks = np.zeros((0, _RANK_CELLS, 2), np.int32)  # [class, score bin, is true]
        self._log_loss = 0.0
        self._scored = 0  # rows that had probabilities

    def add(
        self, truth: np.ndarray, chosen: np.ndarray, probabilities: np.ndarray | None = None
    ) -> None:
        seen = int(max(truth.max(initial=-1), chosen.max(initial=-1))) + 1
        classes = max(seen, 0 if probabilities is None else probabilities.shape[1])
        if (more := classes - len(self._confusion)) > 0:
            known = np.pad(self._confusion[:, :-1], (0, more))
            self._confusion = np.column_stack([known, np.pad(self._confusion[:, -1], (0, more))])
        np.add.at(self._confusion, (truth, chosen), 1)
        if probabilities is not None:
            self._add_classes(len(self._confusion))
            loss, scored = _rank(truth, probabilities, self._ranks)
            self._log_loss += loss
            self._scored += scored

    def metrics(self, positive: int | None = None, beta: float = 1.0) -> Metrics:
        """Precision, recall, F and ROC-AUC are the positive class's, or means over classes."""
        counts = self._confusion.astype(np.float64)
        total, right = counts.sum(), np.diagonal(counts)
        true, chosen = counts.sum(axis=1), counts.sum(axis=0)
        covariance = right.sum() * total - true @ chosen[:-1]
        spreads = (total**2 - chosen @ chosen) * (total**2 - true @ true)
        chance = total**2 - true @ chosen[:-1]
        shown = np.flatnonzero(true) if positive is None else np.array([positive])
        shown = shown[shown < len(true)]
        metrics = {
            "accuracy": _ratio(right.sum(), total),
            "balanced_accuracy": _mean_ratio(right[true > 0], true[true > 0]),
            "precision": _mean_ratio(right[shown], chosen[shown]),
            "recall": _mean_ratio(right[shown], true[shown]),
            "f_beta": _mean_ratio(
                (1 + beta**2) * right[shown], beta**2 * true[shown] + chosen[shown]
            ),
            "roc_auc": None,
            "mcc": (_ratio(covariance, math.sqrt(spreads)) or 0.0) if total else None,
            "kappa": _ratio(covariance, chance),
            "log_loss": _ratio(self._log_loss, self._scored),
        }
        if self._scored:
            areas = [area for k in shown if (area := _area(self._ranks[k])) is not None]
            metrics["roc_auc"] = _ratio(sum(areas), len(areas))
        return metrics

    def _add_classes(self, classes: int) -> None:
        ranks = self._ranks
        if classes == len(ranks):
            return
        bins = _RANK_CELLS >> max(classes - 1, 1).bit_length()
        self._ranks = np.zeros((classes, bins, 2), np.int32)
        if len(ranks):
            self._ranks[: len(ranks)] = ranks.reshape(len(ranks), bins, -1, 2).sum(axis=2)
        self._ranks[len(ranks) :, 0, 0] = self._scored  # earlier rows gave them probability 0


class QuantityScores:
    """Rows without a prediction are left out."""

    def __init__(self) -> None:
        self._sums = np.zeros(4)  # rows, absolute errors, squared errors, absolute labels

    def add(self, truth: np.ndarray, predicted: np.ndarray) -> None:
        known = ~np.isnan(predicted)
        errors = np.abs(predicted - truth)[known]
        self._sums += len(errors), errors.sum(), errors @ errors, np.abs(truth[known]).sum()

    def metrics(self) -> Metrics:
        rows, absolute, squared, size = self._sums
        rmse = math.sqrt(squared / rows) if rows else None
        return {
            "mae": _ratio(absolute, rows),
            "rmse": rmse,
            "nmae": _ratio(absolute, size),
            "nrmse": None if rmse is None else _ratio(rmse * rows, size),
        }


def skill(rmse: float | None, reference: float | None) -> float | None:
    """The percentage by which RMSE is below that of a reference forecast."""
    return None if rmse is None or not reference else 100 * (1 - rmse / reference)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _mean_ratio(parts: np.ndarray, wholes: np.ndarray) -> float | None:
    return float(np.mean(parts / np.where(wholes > 0, wholes, 1))) if wholes.any() else None


def _area(counts: np.ndarray) -> float | None:
    """The area under the ROC curve; rows in one bin count as ties."""
    others, true = counts[counts.any(axis=1)].T.astype(np.float64)
    return _ratio(true @ (np.cumsum(others) - others / 2), true.sum() * others.sum())


@kernel
def _rank(truth: np.ndarray, probabilities: np.ndarray, ranks: np.ndarray) -> tuple[float, int]:
    bins, loss, scored = ranks.shape[1], 0.0, 0
    for row in range(len(truth) if probabilities.shape[1] else 0):
        if np.isnan(probabilities[row, 0]):
            continue
        scored += 1
        for k in range(len(ranks)):
            p = min(max(probabilities[row, k], 0.0), 1.0) if k < probabilities.shape[1] else 0.0
            place = (np.log(p / (1 - p)) / _LOGIT_RANGE + 1) / 2 * bins
            ranks[k, int(min(max(place, 0.0), bins - 1.0)), int(k == truth[row])] += 1
            if k == truth[row]:
                loss -= np.log(max(p, _MIN_PROBABILITY))
    return loss, scored
