"""The autoencoder of AEDD, ADD and AEDDM, for rows scaled from 0 to 1."""

import math

import numpy as np

from driftline.core.network import SIGMOID, Network, Schedule, forward, new_network, train

# Chosen by hand.
_TRIES = 4  # a narrow ReLU layer often dies early, so several starts get a tenth of the epochs
_MOST_PASSED = 1_000_000  # rows times epochs; more adds time and next to nothing else
_MOST_WORK = 1e10  # the same times parameters, which bounds a fit to seconds
_MOST_UNITS = 64


def untrained() -> Network:
    return Network(np.zeros(2, np.int64), np.empty(0), SIGMOID)


def default_layers(width: int) -> list[int]:
    """A third of the width, a ninth, and a third again."""
    outer, inner = (min(max(round(width / share), 2), _MOST_UNITS) for share in (3, 9))
    return [outer, inner, outer]


def fit_autoencoder(x: np.ndarray, layers: list[int], schedule: Schedule, seed: int) -> Network:
    rng, width = np.random.default_rng(seed), x.shape[1]
    starts = [new_network([width, *layers, width], SIGMOID, rng) for _ in range(_TRIES)]
    passes = min(_MOST_PASSED, _MOST_WORK / len(starts[0].parameters))
    epochs = min(schedule.epochs, math.ceil(passes / len(x)))
    trial = math.ceil(epochs / 10)
    for network in starts:
        train(network, x, x, schedule._replace(epochs=trial), rng)
    best = min(starts, key=lambda network: squared_errors(network, x).sum())
    train(best, x, x, schedule._replace(epochs=epochs - trial), rng)
    return best


def squared_errors(network: Network, x: np.ndarray) -> np.ndarray:
    """Each row's mean squared residual."""
    return ((forward(network, x) - x) ** 2).mean(axis=1)
