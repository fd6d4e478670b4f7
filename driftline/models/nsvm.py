"""N-SVM: a Gaussian-kernel SVM whose rows are weighted by their neutrosophic memberships.

Ju and Cheng, 2013. scikit-learn fits it, one class against another. The pairs' decisions become
probabilities by the rule of Price, Knerr, Personnaz and Dreyfus, 1994.
"""

import math
from typing import NamedTuple

import numpy as np

from driftline.core import neutrosophic
from driftline.core.jit import kernel
from driftline.core.settings import Count, Positive
from driftline.core.state import require, require_within
from driftline.models.base import Training
from driftline.models.encoding import DenseModel
from driftline.models.fitting import quietly, thin

# Chosen by hand.
PENALTIES = (0.01, 0.1, 1.0, 10.0, 100.0)
SHARPNESSES = (1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
SEARCH_ROWS = 800
MAX_LOG_ODDS = 50.0


class SupportVectors(NamedTuple):
    present: np.ndarray  # the classes that it knows
    vectors: np.ndarray  # [dense columns, support vectors]
    owners: np.ndarray  # [support vectors] places in `present`
    coefficients: np.ndarray  # [support vectors, present] its weight for its class, against each
    intercepts: np.ndarray  # [present, present] for the first class against the second
    gamma: float = 1.0
    sharpness: float = 2.0  # log odds per unit of decision

    @classmethod
    def of_one_class(cls, code: int, width: int) -> "SupportVectors":
        owners, present = np.zeros(0, np.int64), np.array([code], np.int64)
        return cls(present, np.zeros((width, 0)), owners, np.zeros((0, 1)), np.zeros((1, 1)))


class NeutrosophicSVM(DenseModel):
    name = "nsvm"
    library = "sklearn"
    tasks = ("classify",)
    saved = resizable = ("training_rows", "encoding", "machine")

    c: Positive | None = None  # chosen on a quarter of the rows, if not given
    gamma: Positive | None = None  # 1 / the rows' total variance, if not given
    max_rows: Count = 2_000  # fitting takes time quadratic in the rows

    def reset(self) -> None:
        super().reset()
        self.machine = SupportVectors.of_one_class(0, 0)

    def train(self, training: Training) -> None:
        kept, weights = thin(training.weights, self.max_rows, training.seed)
        training = training._replace(rows=training.rows.take(kept), weights=weights)
        dense, codes = self.encode_training(training), training.rows.y.astype(np.int64)
        weights = weights * neutrosophic.weights(dense, codes, self.layout.classes)
        gamma = self.gamma or 1 / (dense.var(axis=0).sum() or 1.0)
        c, sharpness = self._search(dense, codes, weights, gamma, training.seed)
        self.machine = _fit_svm(dense, codes, weights, c, gamma)._replace(sharpness=sharpness)

    def answer(self, x: np.ndarray, answers: np.ndarray) -> None:
        _answer(self.machine, self.encoding.apply(x), answers)

    def check(self) -> None:
        super().check()
        present, vectors, owners, coefficients, intercepts, *_ = self.machine
        classes, count = len(present), len(owners)
        shapes = (vectors.shape, coefficients.shape, intercepts.shape)
        expected = ((self.encoding.width, count), (count, classes), (classes, classes))
        require(shapes == expected, "the support vectors have the wrong shape")
        require_within(present, 0, self.layout.outputs, "a class of the SVM")
        require_within(owners, 0, classes, "a support vector's class")

    def _search(
        self, dense: np.ndarray, codes: np.ndarray, weights: np.ndarray, gamma: float, seed: int
    ) -> tuple[float, float]:
        """The penalty and sharpness with the least log loss on rows left out."""
        order = np.random.default_rng(seed).permutation(len(codes))[:SEARCH_ROWS]
        held, used = np.split(order, [len(order) // 4])
        losses = {}
        for c in (self.c,) if self.c else PENALTIES:
            machine = _fit_svm(dense[used], codes[used], weights[used], c, gamma)
            for sharpness in SHARPNESSES:
                answers = np.zeros((len(held), self.layout.classes))
                _answer(machine._replace(sharpness=sharpness), dense[held], answers)
                loss = -np.log(answers[np.arange(len(held)), codes[held]] + 1e-3).sum()
                losses[c, sharpness] = loss, abs(math.log(c))
        return min(losses, key=losses.__getitem__)


def _fit_svm(
    dense: np.ndarray, codes: np.ndarray, weights: np.ndarray, c: float, gamma: float
) -> SupportVectors:
    from sklearn.svm import SVC

    if codes.min() == codes.max() or not dense.shape[1]:
        return SupportVectors.of_one_class(int(np.bincount(codes).argmax()), dense.shape[1])
    with quietly():
        fitted = SVC(C=c, gamma=gamma, max_iter=1_000_000).fit(dense, codes, weights)
    count = len(fitted.classes_)
    owners = np.repeat(np.arange(count), fitted.n_support_)
    coefficients = np.zeros((len(owners), count))
    coefficients[np.arange(count) != owners[:, None]] = np.abs(fitted.dual_coef_.T).ravel()
    intercepts = np.zeros((count, count))
    # scikit-learn turns the sign for two classes, so that positive means the second.
    intercepts[np.triu_indices(count, 1)] = -fitted.intercept_ if count == 2 else fitted.intercept_
    vectors = np.ascontiguousarray(fitted.support_vectors_.T)
    return SupportVectors(fitted.classes_, vectors, owners, coefficients, intercepts, float(gamma))


@kernel
def _answer(machine: SupportVectors, dense: np.ndarray, answers: np.ndarray) -> None:
    present, vectors, owners, coefficients, intercepts, gamma, sharpness = machine
    distances, decisions = np.empty(len(owners)), np.empty(intercepts.shape)
    for i in range(len(dense)):
        distances.fill(0.0)
        for j in range(len(vectors)):
            value = dense[i, j]
            for vector in range(len(distances)):
                distances[vector] += (vectors[j, vector] - value) ** 2
        for k in range(len(present)):
            for rival in range(len(present)):
                decisions[k, rival] = intercepts[k, rival]
        for vector in range(len(distances)):
            similarity = math.exp(-gamma * distances[vector])
            for rival in range(len(present)):
                decisions[owners[vector], rival] += similarity * coefficients[vector, rival]
        total = 0.0
        for k in range(len(present)):
            odds = 0.0  # against class k, plus 1 from the class itself
            for rival in range(len(present)):
                odds += math.exp(
                    min(sharpness * (decisions[rival, k] - decisions[k, rival]), MAX_LOG_ODDS)
                )
            answers[i, present[k]] = 1 / odds
            total += 1 / odds
        for code in present:
            answers[i, code] /= total
