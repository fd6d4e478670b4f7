"""From class scores to probabilities, one row at a time."""

import math

import numpy as np

from driftline.core.jit import kernel

ABSENT = -30.0  # the score of a class that the training rows did not hold


@kernel(lean=True)
def softmax(scores: np.ndarray) -> None:
    """Turn one row's scores into probabilities, in place."""
    top = scores[0]
    for k in range(1, len(scores)):
        top = max(top, scores[k])
    total = 0.0
    for k in range(len(scores)):
        scores[k] = math.exp(scores[k] - top)
        total += scores[k]
    for k in range(len(scores)):
        scores[k] /= total
