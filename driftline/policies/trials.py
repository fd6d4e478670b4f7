"""Tries weightings with the user's own model, on rows that it has not seen."""

from typing import NamedTuple

import numpy as np

from driftline.core.rows import Rows
from driftline.policies.base import Occasion

MIN_MISS = 0.5  # of a period's mean miss; rows closer than this count the same. Chosen by hand


class Trial(NamedTuple):
    past: Rows
    test: Rows
    occasion: Occasion
    is_panel: bool

    def losses(self, weights: np.ndarray) -> np.ndarray | None:
        """[2, test rows]: the loss to lower, and one that must not rise. None if the fit fails."""
        try:
            answers = self.occasion.trial(self.past, weights)(self.test)
        except Exception:  # a user's model may refuse these rows, and still take the real ones
            return None
        if not np.isfinite(answers).all():
            return None
        misses = residuals(answers, self.test.y, self.occasion.layout.classes)
        if self.occasion.layout.classes:
            loss = (misses**2).sum(axis=1) + (answers.argmax(axis=1) != self.test.y)
            return np.array([loss, loss])
        # In a panel, luck with each timestamp's level would drown out how well it is ranked.
        level = group_means(misses[:, 0], self.test.time) if self.is_panel else 0
        return np.abs([misses[:, 0] - level, misses[:, 0]])


def residuals(answers: np.ndarray, y: np.ndarray, classes: int) -> np.ndarray:
    return answers - (y[:, None] == np.arange(classes) if classes else y[:, None])


def group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each value, the mean of the known ones in its group; 0 if there are none."""
    members, known = np.unique(groups, return_inverse=True)[1], ~np.isnan(values)
    sums = np.bincount(members, np.where(known, values, 0))
    return (sums / np.maximum(np.bincount(members, known), 1))[members]


def robust_weights(rows: Rows, periods: np.ndarray) -> np.ndarray:
    """One over how far off each row's served number was, with mean 1 in every period.

    Outliers are the part of a period that will not come back. Under these weights a model that
    minimises squared error comes close to minimising absolute error.
    """
    miss = np.abs(rows.answer[:, 0] - rows.y)
    usual = group_means(miss, periods)
    relative = np.divide(miss, usual, out=np.ones(rows.size), where=~np.isnan(miss) & (usual > 0))
    factor = 1 / np.maximum(relative, MIN_MISS)
    return factor / group_means(factor, periods)
