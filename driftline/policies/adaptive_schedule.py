"""The schedule and the recency weights of policy `auto` when no period is given."""

import numpy as np

from driftline.core.rows import Rows
from driftline.core.state import require
from driftline.policies.base import Moment, Occasion, Policy

# Tuned on the streams of docs/benchmarks.md.
GROWTH, FIRST_INTERVAL = 0.5, 64  # while labels are few, the interval is this share of them
SHORTEST, USUAL, LONGEST = 256, 3_000, 24_000  # labels between two fits
SLOWDOWN = 1.7  # of the interval, after a fit that has not helped
LONGEST_DRIFT_WAIT, DRIFT_WAIT_DECAY = 4_000, 0.7
# Shares of the serving model's loss that a new one removes: by chance, by being fresher, and by
# knowing a new concept.
SLIGHT_GAIN, CLEAR_GAIN, GREAT_GAIN = 0.05, 0.1, 0.4
HALF_LIFE = 4_000  # labels, or a third of a longer window
BLOCK, BEFORE, AFTER = 32, 16, 4  # labels in a block; blocks before and after a jump in the loss
NEGLIGIBLE = 1e-3
SEVERITY = 8.0  # rows from before a jump that took all the model's skill count exp(-SEVERITY)
SIGMAS = 4.0  # of the usual noise, that a jump must exceed


class AdaptiveSchedule(Policy):
    """Refits often while a concept is young, and ever more rarely once refits stop helping."""

    saved = ("interval", "drift_wait")

    period: int | str | None = None
    window: int | str = 12_000

    def reset(self) -> None:
        super().reset()
        self.interval = float(USUAL)
        self.drift_wait = 0.0  # labels after a fit in which a drift causes no other

    def next_fit(self, last: Moment, needs_fit: bool) -> Moment:
        if self.period is not None or not needs_fit:
            return super().next_fit(last, needs_fit)
        return Moment(
            last.labels + int(min(max(GROWTH * last.labels, FIRST_INTERVAL), self.interval))
        )

    def earliest_drift_fit(self, last: Moment, needs_fit: bool) -> float:
        return last.labels + int(self.drift_wait)

    def weigh(self, rows: Rows, occasion: Occasion) -> np.ndarray:
        age = np.arange(rows.size)[::-1]
        # Where refits have stopped helping, old rows are as good as new ones.
        half_life = max(HALF_LIFE, rows.size / 3) * max(self.interval / USUAL, 1)
        weights = 0.5 ** (age / half_life) * np.exp(-SEVERITY * _later_jumps(rows, occasion))
        # Not every model heeds weights, so rows that hardly count are left out.
        return np.where(weights > NEGLIGIBLE, weights, 0.0)

    def record(self, occasion: Occasion, loss: np.ndarray, rival_loss: np.ndarray) -> None:
        saved_loss = rival_loss - loss
        gain = saved_loss.sum() / (rival_loss.sum() or 1)
        if occasion.reason == "drift":
            if gain > GREAT_GAIN:
                self.interval, self.drift_wait = float(SHORTEST), self.drift_wait / 2
                return
            self.drift_wait = min(max(2 * self.drift_wait, SHORTEST), LONGEST_DRIFT_WAIT)
        else:
            self.drift_wait *= DRIFT_WAIT_DECAY
        if self.interval < USUAL:
            self.interval = min(2 * self.interval, USUAL)
        elif gain > CLEAR_GAIN and saved_loss.sum() > 2 * saved_loss.std() * np.sqrt(
            len(saved_loss)
        ):
            self.interval = max(self.interval / 2, USUAL)
        elif gain < SLIGHT_GAIN and occasion.next_row > 3 * USUAL:
            self.interval = min(SLOWDOWN * self.interval, LONGEST)

    def check(self) -> None:
        super().check()
        is_sound = 1 <= self.interval <= LONGEST and 0 <= self.drift_wait <= LONGEST_DRIFT_WAIT
        require(is_sound, "the policy's interval is out of range")


def _later_jumps(rows: Rows, occasion: Occasion) -> np.ndarray:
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
        guess_loss = 1 - np.bincount(codes)[codes] / len(y)
    else:
        loss, guess_loss = np.abs(answer[:, 0] - y), np.abs(y - np.median(y))
    losses = np.where(np.isnan(loss), guess_loss, loss).reshape(blocks, BLOCK).mean(axis=1)
    spans = np.lib.stride_tricks.sliding_window_view(losses, BEFORE + AFTER)
    before, after = spans[:, :BEFORE].mean(axis=1), spans[:, BEFORE:].mean(axis=1)
    noise = spans[:, :BEFORE].std(axis=1) * np.sqrt(1 / BEFORE + 1 / AFTER)
    skill = np.maximum(guess_loss.mean() - before, before / 2) + 1e-300
    jumps = np.clip((after - before - SIGMAS * noise) / skill, 0, 1)
    rises = np.pad(after - before, AFTER, constant_values=-np.inf)
    is_peak = np.lib.stride_tricks.sliding_window_view(rises, 2 * AFTER + 1).argmax(axis=1) == AFTER
    later[first + (np.arange(len(jumps)) + BEFORE) * BLOCK - 1] = jumps * is_peak
    return np.cumsum(later[::-1])[::-1]
