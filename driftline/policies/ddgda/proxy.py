"""The proxy: weighted least squares over periods, and its gradient with respect to their weights.

Everything here is batched over tasks. A task weighs earlier periods and is tested on a later one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

RIDGE = 1e-4  # on whitened inputs; chosen by hand

# From coefficients [tasks, inputs, targets]: each task's loss, and its gradient in that shape.
Loss = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Moments(NamedTuple):
    """Sums over each period's rows, on inputs that are uncorrelated over all of the periods."""

    sizes: np.ndarray  # [periods] of rows
    xx: np.ndarray  # [periods, inputs, inputs]
    xy: np.ndarray  # [periods, inputs, targets]
    yy: np.ndarray  # [periods]
    basis: np.ndarray  # [terms, inputs]: the terms times this are the inputs

    @classmethod
    def of(cls, grams: np.ndarray, count: np.ndarray, terms: int) -> "Moments":
        """Whitening drops constant and duplicate columns, and frees the ridge of any scale."""
        pooled = grams[:, :terms, :terms].sum(axis=0) / max(count.sum(), 1)
        unit = 1 / np.sqrt(np.maximum(pooled.diagonal(), 1e-12))
        variances, axes = np.linalg.eigh(pooled * unit * unit[:, None])
        kept = variances > 1e-7
        return cls.in_basis(grams, count, unit[:, None] * axes[:, kept] / np.sqrt(variances[kept]))

    @classmethod
    def in_basis(cls, grams: np.ndarray, count: np.ndarray, basis: np.ndarray) -> "Moments":
        terms = len(basis)
        xx, xy = basis.T @ grams[:, :terms, :terms] @ basis, basis.T @ grams[:, :terms, terms:]
        return cls(count, xx, xy, np.einsum("pkk->p", grams[:, terms:, terms:]), basis)


def squared_loss(moments: Moments, tests: np.ndarray) -> Loss:
    """Each test period's squared error, under a root so that one wild period cannot dominate."""
    xx, xy, yy = moments.xx[tests], moments.xy[tests], moments.yy[tests]
    count = moments.sizes[tests]
    floor = 1e-12 * yy / count + 1e-300

    def loss(coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slope = xx @ coefficients - xy
        squares = yy + np.einsum("tik,tik->t", coefficients, slope - xy)
        root = np.sqrt(np.maximum(squares / count, floor))
        return root, slope / (root * count)[:, None, None]

    return loss


def ic_loss(basis: np.ndarray, tests: list[list[tuple[np.ndarray, np.ndarray]]]) -> Loss:
    """Minus each test period's mean correlation per timestamp, skipping constant timestamps.

    A test is some tables of terms and target, centred per timestamp, with where those start.
    """

    def loss(coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, gradients = np.zeros(len(tests)), np.zeros_like(coefficients)
        for task, tables in enumerate(tests):
            slopes = basis @ coefficients[task, :, 0]
            parts = [_correlations(table, starts, slopes) for table, starts in tables]
            total, gradient, stamps = (sum(part) for part in zip(*parts, strict=True))
            values[task] = -total / max(stamps, 1)
            gradients[task, :, 0] = -gradient @ basis / max(stamps, 1)
        return values, gradients

    return loss


def _correlations(
    table: np.ndarray, starts: np.ndarray, slopes: np.ndarray
) -> tuple[float, np.ndarray, int]:
    """Their sum over the timestamps, its gradient with respect to `slopes`, and their number."""
    x, y = table[:, :-1], table[:, -1]
    guess = x @ slopes
    guess_squares = np.add.reduceat(guess**2, starts)
    norms = np.sqrt(guess_squares * np.add.reduceat(y**2, starts))
    varies = norms > 0
    scale = np.divide(1, norms, out=np.zeros(len(starts)), where=varies)
    correlations = scale * np.add.reduceat(guess * y, starts)
    along = correlations / np.where(varies, guess_squares, 1)
    sizes = np.diff(starts, append=len(y))
    by_guess = np.repeat(scale, sizes) * y - np.repeat(along, sizes) * guess
    return correlations.sum(), by_guess @ x, int(varies.sum())


class Proxy:
    """Solved in closed form or, given `steps`, trained by that many steps of gradient descent."""

    def __init__(self, moments: Moments, steps: int = 0) -> None:
        self.moments, self.steps = moments, steps
        if steps:
            per_row = moments.xx / np.maximum(moments.sizes, 1)[:, None, None]
            # No mixture of periods curves more than the steepest one, so this rate is stable.
            self.rate = 1 / (np.linalg.eigvalsh(per_row).max(initial=0) + RIDGE)

    def losses(self, weights: np.ndarray, loss: Loss) -> np.ndarray:
        """Each task's loss under `weights` [tasks, periods]."""
        return loss(self._path(*self._system(weights))[-1])[0]

    def gradient(self, weights: np.ndarray, loss: Loss) -> np.ndarray:
        """The derivative of each task's loss with respect to each of its weights."""
        matrix, vector = self._system(weights)
        path = self._path(matrix, vector)
        back = loss(path[-1])[1]
        if self.steps:
            by_vector, by_matrix = np.zeros_like(vector), np.zeros_like(matrix)
            for coefficients in reversed(path[:-1]):
                by_vector += self.rate * back
                by_matrix -= self.rate * back @ coefficients.mT
                back = back - self.rate * matrix @ back
        else:
            by_vector = np.linalg.solve(matrix, back)
            by_matrix = -by_vector @ path[-1].mT
        count, xx, xy = self.moments[:3]
        by_share = _flat(by_vector) @ _flat(xy).T + _flat(by_matrix) @ _flat(xx).T
        total = (weights @ count)[:, None]
        return (by_share - count * (by_share * weights).sum(axis=1, keepdims=True) / total) / total

    def _system(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count, xx, xy = self.moments[:3]
        shares = weights / (weights @ count)[:, None]
        matrix = np.tensordot(shares, xx, 1) + RIDGE * np.eye(xx.shape[1])
        return matrix, np.tensordot(shares, xy, 1)

    def _path(self, matrix: np.ndarray, vector: np.ndarray) -> list[np.ndarray]:
        if not self.steps:
            return [np.linalg.solve(matrix, vector)]
        path = [np.zeros_like(vector)]
        for _ in range(self.steps):
            path.append(path[-1] - self.rate * (matrix @ path[-1] - vector))
        return path


def _flat(stack: np.ndarray) -> np.ndarray:
    return stack.reshape(len(stack), stack.shape[1] * stack.shape[2])
