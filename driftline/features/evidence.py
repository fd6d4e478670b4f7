"""Statistics that tell an id from a quantity, and a key that helps from one that does not."""

import numpy as np

from driftline.core.jit import kernel

# Chosen by hand.
RECENT_LABELS, LONG_PRIOR = 4, 8.0  # of a key's two running means
STREAM_SPANS = (20, 300)  # labels in the stream's running means
BINS, STATIC_VALUES = 12, 32  # a model learns this much of a column without any history
ROWS_PER_VALUE = 20  # beyond so many, a value weighs no more
CLEAR = 5.0  # standard errors
STRONG, SMOOTH_SHARE = 0.1, 0.7  # a covariance; the share of it that neighbouring quantities keep
LEAST_VALUES = 5  # that repeat about equally often; one common value, such as 0, shows nothing
VERY_MANY = 10_000  # values
SCATTER_SHARE = 0.4
TRACKED_CLASSES = 3


def codes_of(values: np.ndarray) -> np.ndarray:
    """From 0 in the order of the values, and -1 for a missing one."""
    return np.where(np.isnan(values), -1, np.unique(values, return_inverse=True)[1])


def paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    is_known = (first >= 0) & (second >= 0)
    return codes_of(np.where(is_known, first * (second.max() + 1.0) + second, np.nan))


def ranked(values: np.ndarray) -> np.ndarray:
    """Standardised mid-ranks, which no outlier moves; 0 where a value is missing."""
    codes = codes_of(values)
    counts = np.bincount(codes[codes >= 0], minlength=1)
    ranks = np.where(codes >= 0, (np.cumsum(counts) - (counts + counts.sum()) / 2)[codes], 0)
    return ranks / (ranks.std() or 1)


def targets_of(y: np.ndarray, classes: int) -> np.ndarray:
    """[targets, rows]: the number's rank, or whether it is each of the commonest classes."""
    if classes <= 2:
        return ranked(y)[None]
    common = np.argsort(-np.bincount(y.astype(np.int64)), kind="stable")[:TRACKED_CLASSES]
    return np.array([ranked(1.0 * (y == code)) for code in common])


def less_the_stream(targets: np.ndarray) -> np.ndarray:
    """What the latest labels of all keys together leave unexplained."""
    stream = np.zeros(targets.shape[1], np.int64)
    return np.array(
        [y - _fitted(_running_means(stream, y, *STREAM_SPANS, 0.0), y) for y in targets]
    )


def less_the_columns(targets: np.ndarray, columns: list[np.ndarray]) -> np.ndarray:
    """What a fixed effect for each code of each column leaves unexplained."""
    targets = targets.copy()
    for codes in columns:
        counts = np.bincount(codes + 1) + LONG_PRIOR
        for y in targets:
            y -= (np.bincount(codes + 1, y) / counts)[codes + 1]
    return targets


def binned(codes: np.ndarray) -> np.ndarray:
    """The codes of a number, in few enough groups for a fixed effect."""
    counts = np.bincount(codes + 1)
    if len(counts) <= STATIC_VALUES + 1:
        return codes
    return np.where(codes < 0, -1, (np.cumsum(counts) * BINS // (len(codes) + 1))[codes + 1])


def explained(codes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The part of the targets that the earlier ones of the same key foretell."""
    spans = RECENT_LABELS, len(codes), LONG_PRIOR
    return np.array([_fitted(_running_means(codes, y, *spans), y) for y in targets])


def likeness(codes: np.ndarray, values: np.ndarray) -> tuple[float, float, float]:
    """The covariance of standardised `values` between rows with the same code, that between rows
    with neighbouring codes, and the standard error of their difference."""
    counts = np.bincount(codes + 1)[1:]
    sums, squares = (np.bincount(codes + 1, part)[1:] for part in (values, values**2))
    means, weights = sums / counts, np.minimum(counts, ROWS_PER_VALUE)
    same, next_to = weights * (weights - 1.0), weights[1:] * weights[:-1] * 1.0
    products = (sums**2 - squares) / np.maximum(counts * (counts - 1.0), 1)
    centre = np.average(means, weights=weights)
    products += centre**2 - 2 * centre * means
    means -= centre
    if same.sum() ** 2 <= LEAST_VALUES * np.sum(same**2) or not next_to.sum():
        return 0.0, 0.0, np.inf
    # A mean of few rows is noisy; rare classes and other heavy tails scatter more still.
    noise = 2 * np.sum(same**2 / np.maximum(counts * (counts - 1.0), 1)) / same.sum() ** 2
    noise += np.sum(next_to**2 / (counts[1:] * counts[:-1])) / next_to.sum() ** 2
    alike = np.average(products, weights=same)
    scatter = np.sqrt(np.sum((same * (products - alike)) ** 2)) / same.sum()
    error = max(np.sqrt(noise), SCATTER_SHARE * scatter)
    return float(alike), float(np.average(means[1:] * means[:-1], weights=next_to)), float(error)


def is_like_an_id(codes: np.ndarray, targets: np.ndarray, others: list[np.ndarray]) -> bool:
    """Rows that share an id are alike in some way that rows with the next id are not."""
    measures = np.array([likeness(codes, values) for values in (*targets, *others)])
    same, next_to, error = measures.T
    is_rough = (same - next_to > CLEAR * error) & (next_to < same / 2)
    is_smooth = (next_to > np.maximum(CLEAR * error, STRONG)) & (next_to > SMOOTH_SHARE * same)
    is_decisive = (is_rough & (same - next_to > STRONG / 2))[: len(targets)]
    # Very many values repeat too seldom to show it, but a quantity would show in its neighbours.
    is_arbitrary = codes.max() >= VERY_MANY and not np.any(next_to > CLEAR * error)
    return bool(is_arbitrary or is_decisive.any() or (is_rough.any() and not is_smooth.any()))


def _fitted(inputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """By least squares. A history that foretells the opposite is an artefact of fixed effects."""
    weights = np.linalg.solve(inputs @ inputs.T + np.eye(len(inputs)), inputs @ y)
    if weights.min() < 0:
        alone = np.maximum(inputs @ y, 0) / (np.square(inputs).sum(axis=1) + 1)
        weights = alone * (np.arange(len(inputs)) == weights.argmax())
    return weights @ inputs


@kernel
def _running_means(
    codes: np.ndarray, y: np.ndarray, short: int, long: int, prior: float
) -> np.ndarray:
    """[2, rows]: of the earlier values with the row's code, over two spans."""
    means, state = np.zeros((2, len(y))), np.zeros((codes.max() + 1, 3))
    for i in range(len(y)):
        if codes[i] >= 0:
            past = state[codes[i]]
            means[0, i], means[1, i] = past[0], past[1]
            past[2] += 1
            past[0] += (y[i] - past[0]) / min(past[2], short)
            past[1] += (y[i] - past[1]) / min(past[2] + prior, long)
    return means
