"""How candidate weightings have done against the baseline on periods that they had not seen."""

import numpy as np

from driftline.core.state import Stateful, new_record, require

# Chosen by hand, with the three public series of docs/policies.md in view.
KEPT, RECENT, HALF_LIFE = 32, 12, 12  # trials
MIN_TRIALS, RETRY_EVERY = 3, 4
BLOCKS = 8  # neighbouring errors are alike, so their noise is measured between blocks of rows
LOSING_Z, NO_TRUST_Z, FULL_TRUST_Z = -0.5, 1.75, 2.5  # standard errors
CLEAR_Z = 3.0  # within one trial
NOISE_TRIALS = 4  # the noise within periods stands in for the spread between this many
TOLERATED = 0.003  # the share by which the guarded loss may rise


class TrialScores(Stateful):
    """A trial gives two losses per row: the one to lower, and one that must not rise."""

    saved = ("trials", "count")

    def __init__(self, candidates: int) -> None:
        untried = new_record(gain=np.nan, noise=np.nan, guarded_gain=np.nan, guarded_loss=np.nan)
        self.trials = np.tile(untried, (candidates, KEPT))  # newest first
        self.count = 0

    def advance(self) -> None:
        """Begin the record of another period."""
        self.trials = np.roll(self.trials, 1, axis=1)
        self.trials[:, 0] = np.nan
        self.count += 1

    def add(self, candidate: int, base: np.ndarray, loss: np.ndarray) -> bool:
        """Record [2, rows] of losses under the baseline weights, and under a candidate.

        Returns whether this has broken a winning record.
        """
        gain, guarded = base - loss
        blocks = [block.mean() for block in np.array_split(gain, min(BLOCKS, len(gain)))]
        noise = np.var(blocks) / max(len(blocks) - 1, 1)
        if is_break := self._is_break(candidate, gain.mean(), noise):
            self.trials[candidate] = np.nan
        self.trials[candidate, 0] = gain.mean(), noise, guarded.mean(), base[1].mean()
        if not self._trust(candidate) and self._streak(candidate) >= MIN_TRIALS:
            self.trials[candidate, MIN_TRIALS:] = np.nan  # it has learned since
        return is_break

    def worth_trying(self) -> list[int]:
        """Those that have been losing get only an occasional chance."""
        candidates = range(len(self.trials))
        if self.count % RETRY_EVERY == 0:
            return list(candidates)
        return [one for one in candidates if not self.is_losing(one)]

    def is_losing(self, candidate: int, bar: float = LOSING_Z) -> bool:
        """Whether it has had enough trials, and leads by no more than `bar` standard errors."""
        if len(self._record(candidate)[0]) < MIN_TRIALS or self._streak(candidate):
            return False
        return self._mean_gain(candidate)[1] <= bar

    def best(self) -> tuple[int, float]:
        """The candidate to use, and how far to trust it, from 0 to 1."""
        trust = np.array([self._trust(one) for one in range(len(self.trials))])
        gains = np.array([self._mean_gain(one)[0] for one in range(len(self.trials))])
        winner = int(np.argmax(trust * gains))
        return winner, float(trust[winner])

    def check(self) -> None:
        require(not np.isinf(self.trials.view(float)).any(), "the policy's scores are not finite")

    def _is_break(self, candidate: int, gain: float, noise: float) -> bool:
        """Whether a winner has lost as it never did: its pattern has ended, and its record too."""
        if not self._trust(candidate):
            return False
        gains = self._record(candidate)[0]["gain"]
        return bool(gain + CLEAR_Z * np.sqrt(noise) < min(gains[:RECENT].min(), 0))

    def _streak(self, candidate: int) -> int:
        """How many of its latest trials in a row were clear wins."""
        trials = self._record(candidate)[0]
        return int(np.cumprod(trials["gain"] > CLEAR_Z * np.sqrt(trials["noise"])).sum())

    def _record(self, candidate: int) -> tuple[np.ndarray, np.ndarray]:
        """A candidate's trials, and how much each counts."""
        ages = np.flatnonzero(~np.isnan(self.trials["gain"][candidate]))
        recency = 0.5 ** (ages / HALF_LIFE)
        return self.trials[candidate, ages], recency / max(recency.sum(), 1e-300)

    def _mean_gain(self, candidate: int) -> tuple[float, float]:
        """The mean gain, and the same in standard errors."""
        trials, shares = self._record(candidate)
        if len(trials) < 2:
            return 0.0, 0.0
        gain, count = shares @ trials["gain"], 1 / (shares @ shares)
        squares = count * (shares @ (trials["gain"] - gain) ** 2)
        squares += NOISE_TRIALS * shares @ trials["noise"]
        return gain, gain * count / (np.sqrt(squares) + 1e-300)

    def _trust(self, candidate: int) -> float:
        gain, z = self._mean_gain(candidate)
        if z <= NO_TRUST_Z:
            return 0.0
        trials, shares = self._record(candidate)
        has_turned = trials["gain"][:MIN_TRIALS].mean() < -gain / 2
        tolerated = -TOLERATED * shares @ trials["guarded_loss"]
        if has_turned or shares @ trials["guarded_gain"] < tolerated:
            return 0.0
        return min((z - NO_TRUST_Z) / (FULL_TRUST_Z - NO_TRUST_Z), 1.0)
