"""After an alarm: where among some rows the change lies, and which columns show it."""

import math

import numpy as np

from driftline.detectors.windowing.scaling import pooled

# Chosen by hand.
_LEAST_SIDE = 5  # rows on either side of a change
_CLIP = 3.0  # deviations; one outlier must not pass for a change
_COLUMN_ALPHA = 0.01


def change_point(rows: np.ndarray, categorical: np.ndarray) -> int:
    """The first row after the clearest step in some columns' level or spread."""
    contrasts, _ = _contrasts(rows, categorical)
    return best_split((contrasts**2).sum(axis=1))


def best_split(gains: np.ndarray) -> int:
    """`gains[i]` is for a split after row i. With nothing to go by, the middle."""
    margin = min(_LEAST_SIDE - 1, (len(gains) - 1) // 2)
    inner = gains[margin : len(gains) - margin]
    return int(inner.argmax()) + margin + 1 if inner.max() > 0 else (len(gains) + 1) // 2


def changed_columns(rows: np.ndarray, categorical: np.ndarray, split: int) -> tuple[int, ...]:
    """Those that differ before and after `split` beyond chance, the most changed first."""
    contrasts, sources = _contrasts(rows, categorical)
    contrast = contrasts[split - 1]
    order = np.argsort(-contrast, kind="stable")
    clear = order[contrast[order] > 2 * math.log(max(len(contrast), 1) / _COLUMN_ALPHA)]
    return tuple(dict.fromkeys(sources[clear].tolist()))


def _contrasts(rows: np.ndarray, categorical: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[splits, measures] of squared z-scores for a difference of means, and each one's column."""
    dense, sources = pooled(rows, categorical)
    level = np.clip(dense, -_CLIP, _CLIP)
    measures = np.hstack([level, np.abs(level - np.median(level, axis=0))])
    measures -= measures.mean(axis=0)
    before = np.arange(1, len(rows))[:, None]
    variance = np.maximum(measures.var(axis=0), 1e-12) * before * (1 - before / len(rows))
    return measures.cumsum(axis=0)[:-1] ** 2 / variance, np.tile(sources, 2)
