"""The mean delay of a CUSUM that knows both error rates: the yardstick for `auto_errors`.

It is computed, not simulated, from the statistic's Markov chain (Brook and Evans, 1972).
"""

import numpy as np
from scipy import sparse
from scipy.optimize import brentq
from scipy.sparse.linalg import spsolve

_STATES = 4_000


def best_delay(before: float, after: float, false_alarm_every: float) -> float:
    """Rows from a change to the alarm, with the statistic at zero when the change comes."""
    steps = np.log([after / before, (1 - after) / (1 - before)])

    def excess(threshold: float) -> float:
        return np.log(_run_lengths(_chain(steps, threshold, before))[0] / false_alarm_every)

    threshold = brentq(excess, 0.1, np.log(false_alarm_every), xtol=1e-3)
    return float(_run_lengths(_chain(steps, threshold, after))[0])


def _chain(steps: np.ndarray, threshold: float, rate: float) -> sparse.csc_array:
    """Moves among the states below the threshold; one that lands between two is shared."""
    states, moves = np.arange(_STATES), sparse.csc_array((_STATES, _STATES))
    for step, chance in zip(steps, (rate, 1 - rate), strict=True):
        whole, part = divmod(step * _STATES / threshold, 1)
        for jump, share in ((int(whole), 1 - part), (int(whole) + 1, part)):
            source = states[states + jump < _STATES]
            cells = (np.full(len(source), chance * share), (source, np.maximum(source + jump, 0)))
            moves += sparse.csc_array(cells, shape=moves.shape)
    return moves


def _run_lengths(moves: sparse.csc_array) -> np.ndarray:
    return spsolve((sparse.eye_array(_STATES) - moves).tocsc(), np.ones(_STATES))
