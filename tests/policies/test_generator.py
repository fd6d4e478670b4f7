import numpy as np
import pytest

from driftline.core.rows import Layout, Rows
from driftline.policies.ddgda.generator import Link, Tasks, task_gradients
from driftline.policies.ddgda.proxy import RIDGE, Proxy, ic_loss, squared_loss
from driftline.policies.ddgda.similarity import features, similarity
from driftline.policies.ddgda.summaries import PeriodSummaries
from driftline.policies.periods import Periods

PERIODS, DAYS, STOCKS = 8, 3, 25


def summarised(panel, classes=0):
    """Two alternating concepts."""
    rng, layout = np.random.default_rng(0), Layout.numeric(4, classes)
    rows = Rows.blank(PERIODS * DAYS * STOCKS, layout)
    rows.x[:] = rng.standard_normal(rows.x.shape)
    periods = Periods(rows.number / (DAYS * STOCKS), PERIODS - 1, 0.0, 0.0)
    y = rows.x[:, 0] * (-1) ** periods.of_row + rows.x[:, 1] + rng.standard_normal(rows.size)
    rows.y[:] = np.digitize(y, [-0.5, 0.5]) if classes else y
    if panel:
        rows.time[:] = rows.number // STOCKS
    memory = PeriodSummaries(100)
    memory.update(rows, periods, layout, nonlinear=False)
    return rows, periods, memory


def ranking_loss(rows, periods, memory, tests):
    members = dict(memory.members(periods))
    tables = [list(memory.tables(rows, members[test])) for test in tests]
    return ic_loss(memory.moments(periods.last).basis, tables)


@pytest.mark.parametrize("steps", [0, 7])
@pytest.mark.parametrize("link", ["tanh", "clamp", "sigmoid", "exp"])
@pytest.mark.parametrize("kind", ["squared", "classes", "ic"])
def test_the_gradient_matches_central_differences(kind, link, steps):
    rows, periods, memory = summarised(kind == "ic", 3 * (kind == "classes"))
    moments, tests = memory.moments(periods.last), np.arange(3, PERIODS)
    loss = squared_loss(moments, tests)
    if kind == "ic":
        loss = ranking_loss(rows, periods, memory, tests)
    table = features(similarity(moments), tests - 1, 5, 1, 3, 86_400)
    tasks, proxy, link = (
        Tasks(table, tests - 1, moments.sizes),
        Proxy(moments, steps),
        Link(link, 2),
    )
    point = np.random.default_rng(1).normal(0, 0.3, table.shape[2])

    def losses(coefficients):
        return proxy.losses(tasks.spread(link(tasks.features @ coefficients)[0]), loss)

    nudges = 1e-6 * np.eye(len(point))
    numeric = np.transpose([(losses(point + h) - losses(point - h)) / 2e-6 for h in nudges])
    assert abs(numeric).max() > 1e-3
    assert task_gradients(link, tasks, proxy, loss, point) == pytest.approx(numeric, abs=1e-8)


def least_squares(x, y, weights):
    root = np.sqrt(weights)
    return np.linalg.lstsq(x * root[:, None], y * root)[0]


@pytest.mark.parametrize("steps", [0, 500])
def test_the_proxy_is_weighted_least_squares(steps):
    rows, periods, memory = summarised(panel=False)
    moments, weights = memory.moments(periods.last), np.array([1, 5, 0.2, 3, 1, 2, 1, 0])
    x, test = np.column_stack([rows.x, np.ones(rows.size)]), periods.of_row == 7
    misses = x[test] @ least_squares(x, rows.y, weights[periods.of_row]) - rows.y[test]
    loss = Proxy(moments, steps).losses(weights[None], squared_loss(moments, np.array([7])))
    assert loss[0] == pytest.approx(np.sqrt(np.mean(misses**2)), rel=10 * RIDGE)


def test_the_ic_loss_is_the_mean_correlation_of_the_timestamps_that_vary():
    rows, periods, memory = summarised(panel=True)
    days = rows.x.reshape(-1, STOCKS, 4), rows.y.reshape(-1, STOCKS)
    x, y = (part - part.mean(axis=1, keepdims=True) for part in days)
    weights = np.array([1, 5, 0.2, 3, 1, 2, 1, 0])
    slopes = least_squares(x.reshape(-1, 4), y.ravel(), weights[periods.of_row])
    rows.y[-STOCKS:] = 4.0
    expected = np.mean([np.corrcoef(x[day] @ slopes, y[day])[0, 1] for day in (-3, -2)])
    proxy = Proxy(memory.moments(periods.last))
    loss = proxy.losses(weights[None], ranking_loss(rows, periods, memory, [7]))
    assert -loss[0] == pytest.approx(expected, rel=10 * RIDGE)


def test_periods_of_one_concept_are_alike():
    _, periods, memory = summarised(panel=False)
    same = np.add.outer(range(PERIODS), range(PERIODS)) % 2 == 0
    assert np.array_equal(similarity(memory.moments(periods.last)) > 0, same)


def test_a_task_reads_nothing_about_periods_after_its_end():
    alike = np.random.default_rng(0).standard_normal((12, 12))
    changed = alike.copy()
    changed[8:], changed[:, 8:] = 9, 9
    before, after = (features(one, np.array([7, 8]), 6, 2, 4, 0.0) for one in (alike, changed))
    assert np.array_equal(before[0], after[0])
    assert not np.array_equal(before[1], after[1])
