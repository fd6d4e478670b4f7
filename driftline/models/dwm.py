"""Dynamic weighted majority over naive Bayes experts: Kolter and Maloof, 2007."""

import numpy as np

from driftline.core.jit import kernel
from driftline.core.settings import Count, Probability
from driftline.core.state import require, require_within
from driftline.models.online import OnlineSteps, step_weight
from driftline.models.online_trees.forest import ForestArrays, ForestWorkspace, as_int, reset_tree
from driftline.models.online_trees.leaves import leaf_learn, likeliest, naive_bayes
from driftline.models.online_trees.tree_model import TreeModel

VOTES = 1  # the row of `work.scratch` that holds them
PRIOR = 0.25  # spread over all classes, since a few experts often agree; chosen by hand


class WeightedMajority(TreeModel):
    """An expert is a tree that stays one leaf. A weight of 0 marks a free place."""

    name = "dwm"
    adapts = True
    tasks = ("classify",)
    saved = ("forest", "weights", "labels")

    experts: Count = 5
    beta: Probability = 0.5
    theta: Probability = 0.01
    period: Count = 1

    def reset(self) -> None:
        super().reset()
        self.weights = np.zeros(self.experts)
        self.weights[0] = 1
        self.labels = 0

    def tree_count(self) -> int:
        return self.experts

    def advance(self, steps: OnlineSteps, start: int) -> int:
        rules = (self.beta, self.theta, self.period)
        self.labels = _advance(self.forest, self.work, self.weights, self.labels, rules, steps)
        return len(steps.slots)

    def check(self) -> None:
        super().check()
        require(0 <= self.labels < 2**62, "the count of labels is out of range")
        require(self.forest.capacity == 1, "an expert has several leaves")
        require_within(self.weights.max(), 1, 2, "the experts' weight")


@kernel(lean=True)
def _advance(
    forest: ForestArrays,
    work: ForestWorkspace,
    weights: np.ndarray,
    labels: int,
    rules: tuple[float, float, int],
    steps: OnlineSteps,
) -> int:
    beta, theta, period = rules
    root, votes = as_int(0), work.scratch[VOTES, : work.classes]
    for i in range(len(steps.slots)):
        slot, label = steps.slots[i], steps.labels[i]
        row = steps.x[slot]
        if np.isnan(label):
            _vote(forest, work, weights, row, label, 1.0)
            _share(votes, steps.answer[slot])
            continue
        labels += 1
        if labels % period == 0:
            _vote(forest, work, weights, row, label, beta)
            _renew(forest, work, weights, theta, likeliest(votes) != label)
        weight = step_weight(steps, i)
        for expert in range(len(weights)):
            if weights[expert] > 0:
                leaf_learn(forest, work, expert, root, row, label, weight)
    return labels


@kernel(inner=True)
def _vote(
    forest: ForestArrays,
    work: ForestWorkspace,
    weights: np.ndarray,
    row: np.ndarray,
    label: float,
    penalty: float,
) -> None:
    """Add up the weight behind each class, after multiplying that of wrong experts by `penalty`."""
    votes = work.scratch[VOTES, : work.classes]
    votes.fill(0.0)
    for expert in range(len(weights)):
        if weights[expert] > 0:
            naive_bayes(forest, work, expert, as_int(0), row)
            choice = likeliest(work.answer)
            if choice != label:
                weights[expert] *= penalty
            votes[choice] += weights[expert]


@kernel(inner=True)
def _share(votes: np.ndarray, answer: np.ndarray) -> None:
    total = PRIOR
    for vote in votes:
        total += vote
    for k in range(len(votes)):
        answer[k] = (votes[k] + PRIOR / len(votes)) / total


@kernel(inner=True)
def _renew(
    forest: ForestArrays, work: ForestWorkspace, weights: np.ndarray, theta: float, wrong: bool
) -> None:
    """Rescale, drop weak experts and, after a wrong vote, put a new one in the weakest place."""
    top, weakest = weights[likeliest(weights)], 0
    for expert in range(len(weights)):
        weights[expert] = weights[expert] / top if weights[expert] / top >= theta else 0.0
        if weights[expert] < weights[weakest]:
            weakest = expert
    if wrong:
        reset_tree(forest, work, weakest)
        weights[weakest] = 1.0
