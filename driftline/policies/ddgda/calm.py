"""Weights within a period, for quantities."""

import numpy as np

from driftline.core.rows import Rows
from driftline.policies.trials import group_means

NEAR = 0.5  # of the period's mean miss; rows closer than this all count the same


def calm_factor(rows: Rows, periods: np.ndarray) -> np.ndarray:
    """One over how far off each row's served answer was, with mean 1 in every period.

    Shocks are the part of a period that will not come back. Under these weights a model that
    minimises squared error comes close to minimising absolute error.
    """
    miss = np.abs(rows.answer[:, 0] - rows.y)
    usual = group_means(miss, periods)
    relative = np.divide(miss, usual, out=np.ones(rows.size), where=~np.isnan(miss) & (usual > 0))
    factor = 1 / np.maximum(relative, NEAR)
    return factor / group_means(factor, periods)
