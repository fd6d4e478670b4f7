"""The schedule and the recency weights of policy `auto` when no period is given."""

import numpy as np

from driftline.core.rows import Rows
from driftline.core.state import require
from driftline.policies.base import Moment, Occasion, Policy

GROWTH = 0.5  # of the labels between two fits, while they are few
SHORTEST, USUAL, LONGEST = 256, 3_000, 24_000  # labels between two fits
LONGEST_DRIFT_WAIT = 4_000
# Shares of the serving model's loss that a new one removes: by chance, by being fresher, and by
# knowing a new concept.
SLIGHT_GAIN, CLEAR_GAIN, GREAT_GAIN = 0.05, 0.1, 0.4
HALF_LIFE = 4_000  # labels, or a third of a longer window
BLOCK, BEFORE = 32, 16  # labels in a block; blocks with which later losses are compared
AFTER = 4  # blocks over which a shock is measured
NEGLIGIBLE = 1e-3
SEVERITY = 8.0  # rows from before a shock that took all the model's skill count exp(-SEVERITY)
SIGMAS = 4.0  # of the usual noise, that a shock must exceed


class Pace(Policy):
    """Refits often while a concept is young, and ever more rarely once refits stop helping."""

    saved = ("stride", "drift_wait")

    period: int | str | None = None
    window: int | str = 12_000

    def reset(self) -> None:
        super().reset()
        self.stride = float(USUAL)
        self.drift_wait = 0.0  # labels after a fit in which a drift causes no other

    def next_fit(self, last: Moment, needs_fit: bool) -> Moment:
        if self.period is not None or not needs_fit:
            return super().next_fit(last, needs_fit)
        return Moment(last.labels + int(min(max(GROWTH * last.labels, 64), self.stride)))

    def earliest_drift_fit(self, last: Moment, needs_fit: bool) -> float:
        return last.labels + int(self.drift_wait)

    def weigh(self, rows: Rows, occasion: Occasion) -> np.ndarray:
        age = np.arange(rows.size)[::-1]
        # Where refits have stopped helping, old rows are as good as new ones.
        half_life = max(HALF_LIFE, rows.size / 3) * max(self.stride / USUAL, 1)
        weights = 0.5 ** (age / half_life) * np.exp(-SEVERITY * _later_shocks(rows, occasion))
        # Not every model heeds weights, so rows that hardly count are left out.
        return np.where(weights > NEGLIGIBLE, weights, 0.0)

    def record(self, occasion: Occasion, loss: np.ndarray, rival_loss: np.ndarray) -> None:
        spared = rival_loss - loss
        gain = spared.sum() / (rival_loss.sum() or 1)
        if occasion.reason == "drift":
            if gain > GREAT_GAIN:
                self.stride, self.drift_wait = float(SHORTEST), self.drift_wait / 2
                return
            self.drift_wait = min(max(2 * self.drift_wait, SHORTEST), LONGEST_DRIFT_WAIT)
        else:
            self.drift_wait *= 0.7
        if self.stride < USUAL:
            self.stride = min(2 * self.stride, USUAL)
        elif gain > CLEAR_GAIN and spared.sum() > 2 * spared.std() * np.sqrt(len(spared)):
            self.stride = max(self.stride / 2, USUAL)
        elif gain < SLIGHT_GAIN and occasion.next_row > 3 * USUAL:
            self.stride = min(1.7 * self.stride, LONGEST)

    def check(self) -> None:
        super().check()
        is_sound = 1 <= self.stride <= LONGEST and 0 <= self.drift_wait <= LONGEST_DRIFT_WAIT
        require(is_sound, "the policy's pace is out of range")


def _later_shocks(rows: Rows, occasion: Occasion) -> np.ndarray:
    """For each row, the shares of the model's skill that sudden changes have taken since."""
    later = np.zeros(rows.size)
    blocks = rows.size // BLOCK
    if blocks < BEFORE + AFTER:
        return later
    first = rows.size - blocks * BLOCK
    y, answer = rows.y[first:], rows.answer[first:]
    if occasion.layout.classes:
        codes = y.astype(np.int64)
        loss = 1 - answer[np.arange(len(y)), codes]
        guess = 1 - np.bincount(codes)[codes] / len(y)
    else:
        loss, guess = np.abs(answer[:, 0] - y), np.abs(y - np.median(y))
    losses = np.where(np.isnan(loss), guess, loss).reshape(blocks, BLOCK).mean(axis=1)
    spans = np.lib.stride_tricks.sliding_window_view(losses, BEFORE + AFTER)
    before, after = spans[:, :BEFORE].mean(axis=1), spans[:, BEFORE:].mean(axis=1)
    noise = spans[:, :BEFORE].std(axis=1) * np.sqrt(1 / BEFORE + 1 / AFTER)
    skill = np.maximum(guess.mean() - before, before / 2) + 1e-300
    shocks = np.clip((after - before - SIGMAS * noise) / skill, 0, 1)
    rises = np.pad(after - before, AFTER, constant_values=-np.inf)
    is_peak = np.lib.stride_tricks.sliding_window_view(rises, 2 * AFTER + 1).argmax(axis=1) == AFTER
    later[first + (np.arange(len(shocks)) + BEFORE) * BLOCK - 1] = shocks * is_peak
    return np.cumsum(later[::-1])[::-1]
