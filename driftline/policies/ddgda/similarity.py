"""What the generator reads about each earlier period when it weighs it for a coming one."""

import numpy as np

from driftline.policies.ddgda.proxy import RIDGE, Moments

DAY = 86_400
SEASONS = (DAY, 7 * DAY, 365.25 * DAY)

# Chosen by hand, with the three public series of docs/policies.md in view.
LAG_MEMORIES = (0.0, 0.75, 0.98)  # per period
AGE_SCALES = (1.0, 4.0, 16.0)  # periods
PRIOR = 1.0  # periods' worth of rows that draw a period's model towards the pooled one
MAX_SIMILARITY = 3  # standard deviations
SEASON_WIDTH = 0.06  # the least share of a season over which nearness to it falls to 1/e

SUMMARIES = len(LAG_MEMORIES) + len(AGE_SCALES) + len(SEASONS)


def similarity(moments: Moments) -> np.ndarray:
    """[t, j]: how well period j's own model does on period t, standardised over j.

    Each model is drawn towards the pooled one: a period alone may have fewer rows than columns.
    A period is as like itself as its best match is, and an empty one is like nothing.
    """
    count, xx, xy = moments[:3]
    identity = np.eye(xx.shape[1])
    misfit = xy - xx @ (xy.sum(axis=0) / (count.sum() * (1 + RIDGE)))
    shifts = np.linalg.solve(xx + PRIOR * count[count > 0].mean() * identity, misfit)
    gain = 2 * np.tensordot(misfit, shifts, ([1, 2], [1, 2]))
    gain -= np.tensordot(xx, shifts @ shifts.mT, ([1, 2], [1, 2]))

    known = np.outer(count, count) > 0
    np.fill_diagonal(known, False)
    others = np.maximum(known.sum(axis=1, keepdims=True), 1)
    gain = known * (gain - (known * gain).sum(axis=1, keepdims=True) / others)
    spread = np.sqrt((gain**2).sum(axis=1, keepdims=True) / others)
    gain = np.clip(gain / np.where(spread > 0, spread, 1), -MAX_SIMILARITY, MAX_SIMILARITY)
    np.fill_diagonal(gain, gain.max(axis=1))
    return gain


def features(
    similarities: np.ndarray, ends: np.ndarray, span: int, ahead: int, history: int, seconds: float
) -> np.ndarray:
    """[tasks, span, SUMMARIES + history], for the periods `end`, `end` - 1 and so on of each task.

    A task knows the periods up to its end, and is tested `ahead` periods later. `seconds` is the
    length of a period, or 0 if it is counted in rows.
    """
    ages = np.arange(span)
    lags = ages + ahead
    result = np.zeros((len(ends), span, SUMMARIES + history))
    summaries = [_lag_similarity(similarities, lags, memory)[ends] for memory in LAG_MEMORIES]
    summaries += [2 * np.exp(-ages / scale) for scale in AGE_SCALES]
    summaries += [_in_season(lags, seconds / season) for season in SEASONS]
    for place, summary in enumerate(summaries):
        result[:, :, place] = summary

    periods = (ends[:, None] - ages)[:, :, None]
    recent = (ends[:, None] - np.arange(history))[:, None, :]
    known = (periods >= 0) & (recent >= 0)
    result[:, :, SUMMARIES:] = known * similarities[np.maximum(recent, 0), np.maximum(periods, 0)]
    return result


def _lag_similarity(similarities: np.ndarray, lags: np.ndarray, memory: float) -> np.ndarray:
    """[t, lag]: how much the periods up to t have resembled those `lag` before them.

    One coefficient on this finds a cycle of any length, where the paper needs one for each lag.
    """
    periods = np.arange(len(similarities))
    earlier = periods[:, None] - lags
    seen = earlier >= 0
    decay = np.tril(memory ** np.maximum(periods[:, None] - periods, 0))
    total = decay @ (seen * similarities[periods[:, None], np.maximum(earlier, 0)])
    return total / (decay @ seen + 1)


def _in_season(lags: np.ndarray, share: float) -> np.ndarray:
    """Near 2 for lags that are close to whole seasons, where a period is this `share` of one."""
    if not 0 < share < 0.5:
        return np.zeros(len(lags))
    turns = lags * share
    return 2 * np.exp(-abs(turns - np.round(turns)) / max(SEASON_WIDTH, share / 2))
