"""Generated streams with known change points, and drift induced in real rows.

The survey streams follow Hinder, Vaquet and Hammer, "One or two things we know about concept
drift, Part A", 2024. The others follow Ali and Mahmood's evaluation of AEDDM, 2024.
"""

from typing import Literal, NamedTuple

import numpy as np

from driftline.core.errors import SettingError, unknown

SURVEY_KINDS = ("uniform", "gauss", "two_squares")
_MARGIN = 100  # no survey stream changes this close to either end


class Stream(NamedTuple):
    x: np.ndarray
    y: np.ndarray | None  # class codes, where the stream has labels
    changes: tuple[int, ...]  # the first row of each new concept, or of a gradual change


def survey_stream(
    kind: str,
    rows: int = 750,
    dims: int = 5,
    intensity: float = 0.125,
    changes: int = 1,
    seed: int = 0,
) -> Stream:
    """Two concepts that alternate. They differ in mean (uniform) or only in correlation."""
    if kind not in SURVEY_KINDS:
        raise unknown("survey stream", kind, SURVEY_KINDS)
    if dims < 2 or rows < 2 * _MARGIN + changes:
        raise SettingError(f"a survey stream needs 2 columns and {2 * _MARGIN + changes} rows")
    rng = np.random.default_rng(seed)
    points = np.sort(_MARGIN + rng.choice(rows - 2 * _MARGIN, changes, replace=False))
    drifted = np.searchsorted(points, np.arange(rows), side="right") % 2 == 1
    x = rng.standard_normal((rows, dims)) if kind == "gauss" else rng.random((rows, dims))
    if kind == "uniform":
        x[drifted, :2] += intensity
    else:
        if kind == "gauss":
            x[:, :2] += 3 * intensity * x[:, :2].sum(axis=1, keepdims=True)
        else:
            x[rng.permutation(rows)[: rows // 2]] += 3 * intensity
            x -= x.mean(axis=0)
        x[drifted, 0] *= -1
    return Stream(x, None, tuple(points.tolist()))


def gaussian_stream(
    rows: int = 60_000, dims: int = 20, change: int | None = None, seed: int = 0
) -> Stream:
    """Two classes of independent normal features, whose means and deviations jump at `change`."""
    rng = np.random.default_rng(seed)
    change = _change_row(rows, change)
    # [concept, class, (least mean, most mean, least deviation, most deviation)]
    ranges = np.array(
        [[[0.1, 0.6, 0.05, 0.45], [2, 7, 1.5, 2.5]], [[0.3, 0.9, 0.1, 0.5], [4, 9, 1.5, 3]]]
    )[..., None]
    means = rng.uniform(ranges[:, :, 0], ranges[:, :, 1], (2, 2, dims))
    deviations = rng.uniform(ranges[:, :, 2], ranges[:, :, 3], (2, 2, dims))
    y, concept = rng.permutation(rows) % 2, (np.arange(rows) >= change).astype(int)
    return Stream(rng.normal(means[concept, y], deviations[concept, y]), y, (change,))


def varying_distributions_stream(
    rows: int = 19_200, dims: int = 5, change: int | None = None, pace: int = 64, seed: int = 0
) -> Stream:
    """Class 0 is logistic and class 1 binomial; one more binomial column shifts every `pace`."""
    rng = np.random.default_rng(seed)
    change = _change_row(rows, change)
    y = rng.permutation(rows) % 2
    shifted = np.arange(rows)[:, None] >= change + pace * np.arange(dims)
    binomial = rng.binomial(10, np.where(shifted, 0.8, 0.5))
    x = np.where(y[:, None] == 1, binomial, rng.logistic(size=(rows, dims)))
    return Stream(x, y, (change,))


def hyperplane_stream(
    rows: int = 40_000, dims: int = 10, change: int | None = None, speed: float = 0.6, seed: int = 0
) -> Stream:
    """From `change`, half of the weights grow. Only the labels drift; the features never do."""
    rng = np.random.default_rng(seed)
    change = _change_row(rows, change)
    x = rng.random((rows, dims))
    weights = rng.random(dims) + np.outer(
        speed * _elapsed(rows, change), np.arange(dims) < dims // 2
    )
    y = ((x - 0.5) * weights).sum(axis=1) >= 0
    return Stream(x, y.astype(int), (change,))


def moving_rbf_stream(
    rows: int = 40_000,
    dims: int = 30,
    centroids: int = 50,
    change: int | None = None,
    speed: float = 0.6,
    seed: int = 0,
) -> Stream:
    """Clouds around centres that, from `change`, move and bounce inside the unit cube."""
    rng = np.random.default_rng(seed)
    change = _change_row(rows, change)
    starts, headings = rng.random((centroids, dims)), _directions(rng, centroids, dims)
    classes, (weights, deviations) = rng.integers(2, size=centroids), rng.random((2, centroids))
    source = rng.choice(centroids, rows, p=weights / weights.sum())
    travelled = starts[source] + speed * _elapsed(rows, change)[:, None] * headings[source]
    centres = 1 - np.abs(travelled % 2 - 1)
    x = centres + _directions(rng, rows, dims) * rng.normal(0, deviations[source])[:, None]
    return Stream(x, classes[source], (change,))


def informative_columns(
    x: np.ndarray, y: np.ndarray, end: Literal["top", "bottom"] = "top", share: float = 0.25
) -> np.ndarray:
    """That share of the columns with the most, or the least, mutual information with the class."""
    from sklearn.feature_selection import mutual_info_classif

    if end not in ("top", "bottom"):
        raise unknown("end", end, ("top", "bottom"))
    information = mutual_info_classif(np.nan_to_num(x), y, random_state=0)
    order = np.argsort(-information if end == "top" else information, kind="stable")
    return order[: int(share * x.shape[1])]


def induce_sudden(x: np.ndarray, y: np.ndarray | None, columns: np.ndarray, change: int) -> Stream:
    """From `change`, each of the columns takes the values of the next."""
    if len(columns) < 2:
        raise SettingError("sudden drift swaps columns, so it needs at least two")
    drifted = np.array(x, float)
    drifted[change:, columns] = x[change:, np.roll(columns, -1)]
    return Stream(drifted, y, (change,))


def induce_gradual(
    x: np.ndarray, y: np.ndarray | None, columns: np.ndarray, batch_size: int = 32
) -> Stream:
    """Raise the columns, scaled from 0 to 1, by a further tenth in each tenth of the stream."""
    tenth = len(x) // batch_size // 10 * batch_size
    if not tenth:
        raise SettingError(f"gradual drift needs at least {10 * batch_size} rows")
    factors = 1 + 0.1 * np.minimum(np.arange(tenth, len(x)) // tenth, 10)
    drifted = np.array(x, float)
    drifted[tenth:, columns] = np.minimum(x[tenth:, columns] * factors[:, None], 1)
    return Stream(drifted, y, (tenth,))


def _change_row(rows: int, change: int | None) -> int:
    """By default, 20 batches of 32 rows into the last tenth: the first nine are for training."""
    row = rows * 9 // 10 + min(640, rows // 20) if change is None else change
    if not 0 <= row < rows:
        raise SettingError(f"the change at row {row} is outside a stream of {rows} rows")
    return row


def _elapsed(rows: int, change: int) -> np.ndarray:
    return np.maximum(np.arange(rows) - change + 1, 0)


def _directions(rng: np.random.Generator, count: int, dims: int) -> np.ndarray:
    vectors = rng.standard_normal((count, dims))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
