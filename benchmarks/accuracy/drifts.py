"""Generated streams with known kinds of drift, on which to compare models."""

from collections.abc import Callable

import numpy as np
import polars as pl

ROWS = 16_000
Rule = Callable[[np.ndarray], np.ndarray]


def _frame(x: np.ndarray, target: np.ndarray, **categories: np.ndarray) -> pl.DataFrame:
    columns = {f"x{j}": column for j, column in enumerate(x.T)}
    coded = {name: codes.astype(str).astype(object) + "c" for name, codes in categories.items()}
    return pl.DataFrame(columns | {n: c.tolist() for n, c in coded.items()} | {"target": target})


def _noisy(rng: np.random.Generator, y: np.ndarray, share: float = 0.05) -> np.ndarray:
    return np.where(rng.random(len(y)) < share, rng.permutation(y), y)


def _boxes(rng: np.random.Generator, x: np.ndarray, classes: int, depth: int = 5) -> np.ndarray:
    """The labels of a random tree."""
    columns, cuts = rng.integers(x.shape[1], size=1 << depth), rng.uniform(0.25, 0.75, 1 << depth)
    node = np.ones(len(x), np.int64)
    for _ in range(depth):
        node = 2 * node + (x[np.arange(len(x)), columns[node]] > cuts[node])
    return rng.integers(classes, size=2 << depth)[node]


def _phase(count: int) -> np.ndarray:
    return np.arange(ROWS) * count // ROWS


def abrupt(rng: np.random.Generator) -> pl.DataFrame:
    """Four unrelated trees in turn label 12 columns with 4 classes."""
    x = rng.random((ROWS, 12))
    return _frame(x, _noisy(rng, np.choose(_phase(4), [_boxes(rng, x, 4) for _ in range(4)])))


def gradual(rng: np.random.Generator) -> pl.DataFrame:
    """A hyperplane turns through half a circle in 10 columns."""
    x, (start, end) = rng.normal(size=(ROWS, 10)), rng.normal(size=(2, 10))
    angle = np.linspace(0, np.pi, ROWS)
    return _frame(x, _noisy(rng, (x @ start * np.cos(angle) + x @ end * np.sin(angle) > 0) * 1))


def recurring(rng: np.random.Generator) -> pl.DataFrame:
    """Three rules, of which one is curved, come back every 6,000 rows."""
    x = rng.random((ROWS, 6))
    rules = [
        x[:, 0] + x[:, 1] > 1,
        x[:, 2] < np.sin(3 * x[:, 0]),
        (x[:, 3] > 0.5) ^ (x[:, 1] > 0.4),
    ]
    return _frame(x, _noisy(rng, np.choose(_phase(8) % 3, rules) * 1))


def local(rng: np.random.Generator) -> pl.DataFrame:
    """60 clouds of 10 classes in 20 columns; every 2,000 rows a tenth of them change class."""
    centres, cloud = rng.normal(size=(60, 20)), rng.integers(60, size=ROWS)
    classes = np.tile(np.arange(60) % 10, (8, 1))
    for phase in range(1, 8):
        classes[phase:, rng.choice(60, 6)] = rng.integers(10, size=6)
    return _frame(centres[cloud] + rng.normal(size=(ROWS, 20)), classes[_phase(8), cloud])


def moving(rng: np.random.Generator) -> pl.DataFrame:
    """50 clouds of 5 classes travel through 10 columns."""
    (centres, speeds), cloud = rng.normal(size=(2, 50, 10)), rng.integers(50, size=ROWS)
    travelled = speeds[cloud] * np.linspace(0, 8, ROWS)[:, None]
    return _frame(np.sin(centres[cloud] + travelled) + rng.normal(0, 0.35, (ROWS, 10)), cloud % 5)


def categories(rng: np.random.Generator) -> pl.DataFrame:
    """Columns of 5, 40 and 2,000 categories, whose effects change halfway."""
    x, half = rng.normal(size=(ROWS, 2)), _phase(2)
    codes = {f"c{size}": rng.zipf(1.2, ROWS) % size for size in (5, 40, 2_000)}
    effects = sum(rng.normal(size=(2, 2_000))[half, column] for column in codes.values())
    return _frame(
        x, (effects + x[:, 0] * (codes["c5"] % 2) + rng.normal(0, 0.5, ROWS) > 0) * 1, **codes
    )


def wide(rng: np.random.Generator) -> pl.DataFrame:
    """300 sparse flags, of which 40 matter; half of those change halfway."""
    x = (rng.random((ROWS // 2, 300)) < 0.1) * 1.0
    weights = np.zeros((2, 300))
    weights[0, :40], weights[1, 20:60] = rng.normal(size=(2, 40))
    weights[1, 20:40] = weights[0, 20:40]
    return _frame(x, _noisy(rng, ((x * weights[_phase(2)[::2]]).sum(axis=1) > 0) * 1))


def _friedman(x: np.ndarray) -> np.ndarray:
    return (
        10 * np.sin(np.pi * x[:, 0] * x[:, 1])
        + 20 * (x[:, 2] - 0.5) ** 2
        + 10 * x[:, 3]
        + 5 * x[:, 4]
    )


def friedman(rng: np.random.Generator) -> pl.DataFrame:
    """Friedman's function of 5 of 10 columns, which swap places and then swap back."""
    x = rng.random((ROWS, 10))
    y = np.where(_phase(3) == 1, _friedman(x[:, ::-1]), _friedman(x))
    return _frame(x, y + rng.normal(size=ROWS))


def trend(rng: np.random.Generator) -> pl.DataFrame:
    """A quantity with a growing level, a cycle of 60 rows, heavy-tailed noise and no clock."""
    x, row = rng.normal(size=(ROWS, 4)), np.arange(ROWS)
    level = 20 * np.exp(row / ROWS) + np.cumsum(rng.normal(0, 0.1, ROWS))
    y = level * (1 + 0.2 * np.sin(row * np.pi / 30) + 0.1 * x[:, 0]) + 2 * np.abs(x[:, 1])
    return _frame(x, y + rng.standard_t(3, ROWS))


GENERATED = {
    make.__name__: make
    for make in (abrupt, gradual, recurring, local, moving, categories, wide, friedman, trend)
}
