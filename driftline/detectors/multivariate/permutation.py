"""Permutation tests. Every test of one size uses the same shuffles, which are drawn once."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from driftline.core.errors import SettingError
from driftline.core.settings import NonNegativeInt, Probability
from driftline.detectors.multivariate.feature_window import FeatureWindow
from driftline.detectors.windowing.windowed import TestResult

BLOCK = 250  # shuffles at a time
Shuffled = Callable[[int], np.ndarray]  # the statistics of the block with this number


class PermutationWindow(FeatureWindow):
    default_alpha: ClassVar[float] = 0.001

    n_perm: Annotated[int, Meta(ge=1, le=1_000_000)] = 2_500
    alpha: Probability | None = None  # `default_alpha`, or with few shuffles the least possible
    seed: NonNegativeInt = 0

    def test_at_level(self, window: np.ndarray, alpha: float) -> TestResult:
        """Shuffling may stop once the p-value is sure not to be below `alpha`."""
        raise NotImplementedError

    def test(self, window: np.ndarray) -> TestResult:
        return self.test_at_level(window, self.level)

    def chunk_score(self, rows: np.ndarray) -> float:
        return self.test_at_level(rows, np.inf).p_value

    def least_p_value(self) -> float:
        return 1 / (1 + self.n_perm)

    def reset(self) -> None:
        super().reset()
        least = self.least_p_value()
        if self.alpha is not None and self.alpha <= least:
            raise SettingError(
                f"{self.name} could never fire: with n_perm={self.n_perm} its least p-value is "
                f"{least:.2g}, so raise n_perm or alpha"
            )
        self.level = self.alpha or max(self.default_alpha, 1.5 * least)

    def p_value(self, observed: float, shuffled: Shuffled, alpha: float) -> float:
        """(1 + shuffles that reach `observed`) / (1 + shuffles).

        Once the result is sure not to be below `alpha`, the shuffles so far give an estimate.
        """
        reached = done = 1
        for block, start in enumerate(range(0, self.n_perm, BLOCK)):
            statistics = shuffled(block)[: self.n_perm - start]
            reached += int(np.count_nonzero(statistics >= observed))
            done += len(statistics)
            if reached >= alpha * (1 + self.n_perm):
                break
        return reached / done


@lru_cache(maxsize=32)
def shuffles(size: int, seed: int, block: int) -> np.ndarray:
    """[BLOCK, size] orders of the rows."""
    orders = np.tile(np.arange(size, dtype=np.int32), (BLOCK, 1))
    return np.random.default_rng([seed, block]).permuted(orders, axis=1)
