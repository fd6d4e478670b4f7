"""How candidate weightings have done against the incumbent on periods that they had not seen."""

import numpy as np

from driftline.core.state import Stateful, require

KEPT = 32  # trials
HALF_LIFE = 12
BLOCKS = 8  # neighbouring errors are alike, so their noise is measured between blocks of rows
DOUBTED, TRUSTED = 1.75, 2.5  # standard errors
TOLERATED = 0.003  # the share by which the guarded loss may rise
FAIR_CHANCE = 3  # trials
RETRY_EVERY = 4
CLEAR = 3.0  # standard errors within one trial
RECENT = 12  # trials
GAIN, NOISE, GUARDED, BASE = range(4)


class Evidence(Stateful):
    """A trial gives two losses per row: the one to lower, and one that must not rise."""

    saved = ("trials", "count")

    def __init__(self, candidates: int) -> None:
        self.trials = np.full((candidates, KEPT, 4), np.nan)  # newest first; NaN if not tried
        self.count = 0

    def advance(self) -> None:
        """Begin the record of another period."""
        self.trials = np.roll(self.trials, 1, axis=1)
        self.trials[:, 0] = np.nan
        self.count += 1

    def add(self, candidate: int, base: np.ndarray, loss: np.ndarray) -> bool:
        """Record [2, rows] of losses under the incumbent weights, and under a candidate.

        Returns whether this has broken a winning record.
        """
        gain, guarded = base - loss
        blocks = [block.mean() for block in np.array_split(gain, min(BLOCKS, len(gain)))]
        noise = np.var(blocks) / max(len(blocks) - 1, 1)
        if is_break := self._is_break(candidate, gain.mean(), noise):
            self.trials[candidate] = np.nan
        self.trials[candidate, 0] = gain.mean(), noise, guarded.mean(), base[1].mean()
        if not self._trust(candidate) and self._streak(candidate) >= FAIR_CHANCE:
            self.trials[candidate, FAIR_CHANCE:] = np.nan  # it has learned since
        return is_break

    def worth_trying(self) -> list[int]:
        """Those that have been losing get only an occasional chance."""
        candidates = range(len(self.trials))
        if self.count % RETRY_EVERY == 0:
            return list(candidates)
        return [one for one in candidates if not self.is_losing(one)]

    def is_losing(self, candidate: int, bar: float = -0.5) -> bool:
        """Whether it has had a fair chance, and stands no higher than `bar` standard errors."""
        if len(self._record(candidate)[0]) < FAIR_CHANCE or self._streak(candidate):
            return False
        return self._standing(candidate)[1] <= bar

    def best(self) -> tuple[int, float]:
        """The candidate to use, and how far to trust it, from 0 to 1."""
        trust = np.array([self._trust(one) for one in range(len(self.trials))])
        gains = np.array([self._standing(one)[0] for one in range(len(self.trials))])
        winner = int(np.argmax(trust * gains))
        return winner, float(trust[winner])

    def check(self) -> None:
        require(not np.isinf(self.trials).any(), "the policy's evidence is not finite")

    def _is_break(self, candidate: int, gain: float, noise: float) -> bool:
        """Whether a winner has lost as it never did: its pattern has ended, and its record too."""
        if not self._trust(candidate):
            return False
        gains = self._record(candidate)[0][:, GAIN]
        return bool(gain + CLEAR * np.sqrt(noise) < min(gains[:RECENT].min(), 0))

    def _streak(self, candidate: int) -> int:
        """How many of its latest trials in a row were clear wins."""
        trials = self._record(candidate)[0]
        return int(np.cumprod(trials[:, GAIN] > CLEAR * np.sqrt(trials[:, NOISE])).sum())

    def _record(self, candidate: int) -> tuple[np.ndarray, np.ndarray]:
        """A candidate's trials, and how much each counts."""
        ages = np.flatnonzero(~np.isnan(self.trials[candidate, :, GAIN]))
        recency = 0.5 ** (ages / HALF_LIFE)
        return self.trials[candidate, ages], recency / max(recency.sum(), 1e-300)

    def _standing(self, candidate: int) -> tuple[float, float]:
        """The mean gain, and the same in standard errors."""
        trials, shares = self._record(candidate)
        if len(trials) < 2:
            return 0.0, 0.0
        gain, count = shares @ trials[:, GAIN], 1 / (shares @ shares)
        # The noise within periods stands in for the spread between them while they are few.
        squares = count * (shares @ (trials[:, GAIN] - gain) ** 2) + 4 * shares @ trials[:, NOISE]
        return gain, gain * count / (np.sqrt(squares) + 1e-300)

    def _trust(self, candidate: int) -> float:
        gain, errors = self._standing(candidate)
        if errors <= DOUBTED:
            return 0.0
        trials, shares = self._record(candidate)
        has_turned = trials[:3, GAIN].mean() < -gain / 2
        if has_turned or shares @ trials[:, GUARDED] < -TOLERATED * shares @ trials[:, BASE]:
            return 0.0
        return min((errors - DOUBTED) / (TRUSTED - DOUBTED), 1.0)
