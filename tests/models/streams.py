"""Small streams, and the few calls with which the loop drives a model."""

import copy

import numpy as np

from driftline.core.rows import CATEGORICAL, NUMERIC, Layout
from driftline.models import Training


def mixed(size, classes, seed=0):
    """Two numbers, a category and a gap in each that matters, beside a column of noise."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(size, 4))
    x[:, 2] = rng.integers(0, 6, size)
    y = x[:, 0] - x[:, 1] + 2 * (x[:, 2] % 2) + rng.normal(0, 0.2, size)
    x[:, :3][rng.random((size, 3)) < 0.03] = np.nan
    if classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)).astype(float)
    return x, y, Layout(tuple("abcd"), (NUMERIC, NUMERIC, CATEGORICAL, NUMERIC), classes)


def fitted(model, x, y, layout, weights=None, seed=0):
    model.start(layout, seed)
    rows = model.blank_rows(len(x))._replace(x=x, y=y)
    weights = np.ones(len(x)) if weights is None else weights / weights.mean()
    model.fit(Training(rows, weights, np.zeros(layout.width), np.ones(layout.width), seed))
    return model


def served(model, x, y, delay=0, cuts=(), between=lambda model: model):
    """The answers when each label follows `delay` rows later, and the model after that."""
    size = len(x)
    order = np.argsort(np.r_[np.arange(size), np.arange(size) + delay + 0.5], kind="stable")
    slots, labels = order % size, np.where(order < size, np.nan, y[order % size])
    rows = model.blank_rows(size)._replace(x=x)
    for part in np.split(np.arange(2 * size), cuts):
        model.run(rows, slots[part], labels[part])
        model = between(model)
    return rows.answer, model


def error(answers, y):
    """The error rate, or the mean absolute error as a share of a constant's."""
    if answers.shape[1] > 1:
        return np.mean(answers.argmax(axis=1) != y)
    return np.abs(answers[:, 0] - y).mean() / np.abs(y - y.mean()).mean()


def saved(model):
    return {"trees": model.fitted_trees(), "state": model.state()}


def restored(model, state=None):
    state = state or copy.deepcopy(saved(model))
    twin = model.fresh().start(model.layout, model.seed)
    if state["trees"] is not None:
        twin.set_fitted_trees(state["trees"])
    twin.restore(state["state"])
    return twin
