"""Free text as hashed words, and a linear model on them whose scores are features.

Feature hashing: Weinberger et al., 2009. The model learns by AdaGrad: Duchi et al., 2011.
"""

import math
import re
import zlib

import numpy as np

from driftline.core.entities import Plan
from driftline.core.jit import kernel
from driftline.core.network import softmax
from driftline.features.entity import LEVEL, MAX_LABEL_MISS, SIZE

MAX_WORDS = 64  # distinct ones in a row; later ones are left out
BUCKETS = 2**16  # the first is the intercept's, and marks the end of a row's words
MAX_CLASSES = 32  # the first so many get a score
# Tuned on the streams of docs/production.md.
RATE, FIRST_SQUARES = 0.25, 0.3
SQUARES_KEPT = 0.9995  # so that a word can change its meaning
MAX_ERROR = 2.0  # in sizes

WEIGHT = np.dtype([("value", "f4"), ("squares", "f4")])
# Chinese and Japanese are written without spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
_WORDS = re.compile(r" |[\u3040-\u9fff]{4}")


def has_words(text: str) -> bool:
    """Whether it has more than one."""
    return " " in text if text.isascii() else bool(_WORDS.search(text))


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def hashed_words(column: str, text: str) -> list[int]:
    salt = zlib.crc32(column.encode(errors="replace"))
    hashes = (zlib.crc32(word.encode(), salt) % (BUCKETS - 1) + 1 for word in words_of(text))
    return list(dict.fromkeys(hashes))[:MAX_WORDS]


def feature_names(plan: Plan, classes: tuple[object, ...]) -> list[str]:
    if not plan.has_words:
        return []
    if plan.classes <= 2:
        return ["words.score"]
    return [f"words.score_{name}" for name in classes[: min(plan.classes, MAX_CLASSES)]]


class WordModel:
    def __init__(self, plan: Plan) -> None:
        outputs = min(plan.classes, MAX_CLASSES) if plan.classes > 2 else 1
        self.weights = np.zeros((BUCKETS, outputs), WEIGHT)
        self._setup = len(plan.names) - outputs, plan.classes, plan.positive  # its scores come last

    def run(
        self, words: np.ndarray, features: np.ndarray, slots: np.ndarray, labels: np.ndarray
    ) -> None:
        _run(self.weights, self._setup, words, features, slots, labels)


@kernel
def _run(
    weights: np.ndarray,
    setup: tuple[int, int, int],
    words: np.ndarray,
    features: np.ndarray,
    slots: np.ndarray,
    labels: np.ndarray,
) -> None:
    first, classes, positive = setup
    scores = np.empty(weights.shape[1])
    for i in range(len(slots)):
        row, out, label, count = words[slots[i]], features[slots[i]], labels[i], 0
        while count < len(row) and row[count]:
            count += 1
        share = 1 / math.sqrt(math.sqrt(max(count, 1)))  # long texts must not shout
        for k in range(len(scores)):
            scores[k] = weights[0, k].value
            for word in row[:count]:
                scores[k] += share * weights[word, k].value
        if np.isnan(label):
            for k in range(len(scores)):
                out[first + k] = scores[k] - weights[0, k].value if count else np.nan
            continue
        if classes > 2:
            softmax(scores)
        for k in range(len(scores)):
            if classes > 2:
                error = (k == label) - scores[k]
            elif classes:
                error = (label == positive) - 1 / (1 + math.exp(-scores[k]))
            else:
                miss = min(max((label - out[LEVEL]) / out[SIZE], -MAX_LABEL_MISS), MAX_LABEL_MISS)
                error = min(max(miss - scores[k], -MAX_ERROR), MAX_ERROR) / MAX_ERROR
            for at in range(count + 1 if abs(error) > 1e-4 else 0):
                weight = weights[row[at - 1] if at else 0, k]
                weight.squares = weight.squares * SQUARES_KEPT + error**2
                weight.value += RATE * error / math.sqrt(FIRST_SQUARES + weight.squares)
