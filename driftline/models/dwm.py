"""Dynamic weighted majority over naive Bayes experts: Kolter and Maloof, 2007."""

import numpy as np

from driftline.core.jit import kernel
from driftline.core.settings import Count, Probability
from driftline.core.state import require, require_within
from driftline.models.online.grove import Grove, Plan, as_int, replant
from driftline.models.online.leaves import leaf_learn, likeliest, naive_bayes
from driftline.models.online.model import GroveModel
from driftline.models.online.steps import Steps, step_weight

VOTES = 1  # the row of `Plan.work` that holds them


class WeightedMajority(GroveModel):
    """An expert is a tree that stays one leaf. A weight of 0 marks a free place."""

    name = "dwm"
    adapts = True
    tasks = ("classify",)
    saved = ("grove", "weights", "labels")

    experts: Count = 5
    beta: Probability = 0.5
    theta: Probability = 0.01
    period: Count = 1

    def reset(self) -> None:
        super().reset()
        self.weights = np.zeros(self.experts)
        self.weights[0] = 1
        self.labels = np.zeros(1, np.int64)

    def tree_count(self) -> int:
        return self.experts

    def advance(self, steps: Steps, start: int) -> int:
        rules = (self.beta, self.theta, self.period)
        _advance(self.grove, self.plan, self.weights, self.labels, rules, steps)
        return len(steps.slots)

    def check(self) -> None:
        super().check()
        require(self.grove.room == 1, "an expert has several leaves")
        require_within(self.weights.max(), 1, 2, "the experts' weight")


@kernel(lean=True)
def _advance(
    grove: Grove,
    plan: Plan,
    weights: np.ndarray,
    labels: np.ndarray,
    rules: tuple[float, float, int],
    steps: Steps,
) -> None:
    beta, theta, period = rules
    root, votes = as_int(0), plan.work[VOTES, : plan.classes]
    for i in range(len(steps.slots)):
        slot, label = steps.slots[i], steps.labels[i]
        row = steps.x[slot]
        if np.isnan(label):
            _vote(grove, plan, weights, row, label, 1.0)
            _share(votes, steps.answer[slot])
            continue
        labels[0] += 1
        if labels[0] % period == 0:
            _vote(grove, plan, weights, row, label, beta)
            _renew(grove, plan, weights, theta, likeliest(votes) != label)
        weight = step_weight(steps, i)
        for expert in range(len(weights)):
            if weights[expert] > 0:
                leaf_learn(grove, plan, expert, root, row, label, weight)


@kernel(inner=True)
def _vote(
    grove: Grove, plan: Plan, weights: np.ndarray, row: np.ndarray, label: float, penalty: float
) -> None:
    """Add up the weight behind each class, after multiplying that of wrong experts by `penalty`."""
    votes = plan.work[VOTES, : plan.classes]
    votes.fill(0.0)
    for expert in range(len(weights)):
        if weights[expert] > 0:
            naive_bayes(grove, plan, expert, as_int(0), row)
            choice = likeliest(plan.answer)
            if choice != label:
                weights[expert] *= penalty
            votes[choice] += weights[expert]


@kernel(inner=True)
def _share(votes: np.ndarray, answer: np.ndarray) -> None:
    """Shares of the vote, with a little for every class, since a few experts often agree."""
    total = 0.25
    for vote in votes:
        total += vote
    for k in range(len(votes)):
        answer[k] = (votes[k] + 0.25 / len(votes)) / total


@kernel(inner=True)
def _renew(grove: Grove, plan: Plan, weights: np.ndarray, theta: float, wrong: bool) -> None:
    """Rescale, drop weak experts and, after a wrong vote, put a new one in the weakest place."""
    top, weakest = weights[likeliest(weights)], 0
    for expert in range(len(weights)):
        weights[expert] = weights[expert] / top if weights[expert] / top >= theta else 0.0
        if weights[expert] < weights[weakest]:
            weakest = expert
    if wrong:
        replant(grove, plan, weakest)
        weights[weakest] = 1.0
