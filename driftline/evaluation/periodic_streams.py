"""Generated streams whose concepts return in a cycle."""

from typing import NamedTuple

import numpy as np


class PeriodicStream(NamedTuple):
    columns: dict[str, np.ndarray]  # the features x0, x1, ..., and `target`
    concepts: np.ndarray  # per row


def cyclic_stream(
    periods: int = 80,
    period: int = 250,
    cycle: tuple[int, ...] = (0, 1, 2, 3),
    dims: int = 8,
    noise: float = 0.5,
    bent: bool = False,
    classify: bool = False,
    seed: int = 0,
) -> PeriodicStream:
    """Each `period` rows follow the next concept of `cycle`; the features never change.

    A concept is a linear function of the features or, if `bent`, of their magnitudes and products.
    """
    rng = np.random.default_rng(seed)
    concepts = np.resize(cycle, periods).repeat(period)
    x = rng.standard_normal((len(concepts), dims))
    terms = x
    if bent:
        is_even = np.arange(dims) % 2 == 0
        terms = np.where(is_even, 1.66 * (abs(x) - 0.8), x * np.roll(x, 1, axis=1))
    y = linear_signal(terms, concepts, rng) + noise * rng.standard_normal(len(x))
    return PeriodicStream(named_columns(x, (y > 0).astype(int) if classify else y), concepts)


def linear_signal(terms: np.ndarray, concepts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With variance near 1. The concepts share a part, so that pooling them is not hopeless."""
    slopes = rng.standard_normal((concepts.max() + 1, terms.shape[1]))
    slopes += 0.5 * rng.standard_normal(terms.shape[1])
    slopes /= np.linalg.norm(slopes, axis=1, keepdims=True)
    return np.einsum("rd,rd->r", terms, slopes[concepts])


def named_columns(x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    return {f"x{place}": column for place, column in enumerate(x.T)} | {"target": y}
