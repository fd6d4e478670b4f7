"""Random numbers for kernels. The state is one array element, so it is saved like any other.

SplitMix64: Steele, Lea and Flood, "Fast splittable pseudorandom number generators", 2014.
"""

import numpy as np

from driftline.core.jit import kernel


def random_state(seed: int) -> np.ndarray:
    return np.random.SeedSequence(seed).generate_state(1, np.uint64)


@kernel(inner=True)
def uniform(state: np.ndarray) -> float:
    """A draw from [0, 1)."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    return (scrambled(state[0]) >> np.uint64(11)) * 2.0**-53


@kernel(inner=True)
def scrambled(bits: np.uint64) -> np.uint64:
    """One to one, and each bit of the result depends on all that went in."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel(inner=True)
def below(state: np.ndarray, limit: int) -> int:
    """A whole number from 0 to `limit` - 1."""
    return int(uniform(state) * limit)


@kernel
def draws_for(numbers: np.ndarray, seed: int) -> np.ndarray:
    """A draw from [0, 1) for each number, which depends only on it and the seed."""
    draws, state = np.empty(len(numbers)), np.empty(1, np.uint64)
    for i in range(len(numbers)):
        state[0] = scrambled(np.uint64(numbers[i])) + np.uint64(seed)
        draws[i] = uniform(state)
    return draws
