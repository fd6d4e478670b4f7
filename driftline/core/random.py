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
    bits = state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@kernel(inner=True)
def below(state: np.ndarray, limit: int) -> int:
    """A whole number from 0 to `limit` - 1."""
    return int(uniform(state) * limit)
