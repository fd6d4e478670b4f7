import io

import numpy as np

from driftline.detectors import registry
from driftline.state import archive, parts


def stream_for(detector, levels, rows=1_000, seed=0):
    """A stretch of `rows` at each level, from 0 to 1, of what the detector watches."""
    rng, level = np.random.default_rng(seed), np.repeat(levels, rows)
    if detector.watches == "errors":
        return (rng.random(len(level)) < 0.1 + 0.6 * level).astype(float)
    if detector.watches == "values":
        return rng.normal(5 * level, 0.3 + level * (detector.name == "lbdd"))
    x = rng.normal(size=(len(level), 3))
    x[:, 1:] += level[:, None] * [6, 5]
    return x


def saved(detector):
    return archive.to_bytes(parts.described(detector))


def reloaded(detector):
    described = archive.read(io.BytesIO(saved(detector)))
    copy = registry.create(described["kind"], **described["settings"])
    copy.restore(described["state"])
    return copy


def drifts(signals):
    return np.flatnonzero(signals == 2).tolist()
