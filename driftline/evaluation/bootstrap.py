"""Errors under a block bootstrap, which keeps neighbouring rows together because they are alike."""

import numpy as np

BLOCKS = 40
DRAWS = 2_000
ERROR_NAMES = {
    "mae": "MAE",
    "accuracy": "error rate",
    "balanced_accuracy": "balanced error",
    "f1": "1 - F1",
    "mcc": "1 - MCC",
}


class BlockBootstrap:
    """Every strategy gets the same draws, so that their differences are paired."""

    def __init__(self, truth: np.ndarray, metric: str, positive: int | None, seed: int) -> None:
        self._truth, self._metric, self._positive = truth, metric, positive
        blocks = min(BLOCKS, len(truth))
        self._block = np.arange(len(truth)) * blocks // len(truth)
        draws = np.random.default_rng(seed).multinomial(blocks, np.ones(blocks) / blocks, DRAWS)
        self._draws = np.vstack([np.ones(blocks), draws])

    def errors(self, predicted: np.ndarray) -> np.ndarray:
        """The error on the rows as they are, then on each draw. A missing class is wrong."""
        truth = self._truth
        if self._metric in ("mae", "accuracy"):
            loss = abs(predicted - truth) if self._metric == "mae" else predicted != truth
            sums = np.array([np.bincount(self._block, loss), np.bincount(self._block)])
            return np.divide(*(sums @ self._draws.T))
        classes = int(max(np.fmax.reduce(np.append(truth, predicted)), self._positive or 0)) + 1
        hits = np.where(predicted == truth, truth, np.nan)
        right, true, chosen = (self._counts(codes, classes) for codes in (hits, truth, predicted))
        if self._metric == "mcc":
            total = true.sum(axis=1)
            missing = total - chosen.sum(axis=1)
            spread = total**2 - (chosen**2).sum(axis=1) - missing**2
            spread *= total**2 - (true**2).sum(axis=1)
            covariance = right.sum(axis=1) * total - (true * chosen).sum(axis=1)
            return 1 - covariance / np.sqrt(np.maximum(spread, 1))
        if self._metric == "balanced_accuracy":
            return 1 - np.average(right / np.maximum(true, 1), axis=1, weights=true > 0)
        f1 = 2 * right / np.maximum(true + chosen, 1)
        if self._positive is None:
            return 1 - np.average(f1, axis=1, weights=true > 0)
        return 1 - f1[:, self._positive]

    def _counts(self, codes: np.ndarray, classes: int) -> np.ndarray:
        """[draws, classes]."""
        known = ~np.isnan(codes)
        counts = np.zeros((self._draws.shape[1], classes))
        np.add.at(counts, (self._block[known], codes[known].astype(np.int64)), 1)
        return self._draws @ counts


def interval(errors: np.ndarray) -> tuple[float, float]:
    """Where 95% of the draws lie."""
    low, high = np.quantile(errors[1:], [0.025, 0.975])
    return float(low), float(high)
