import numpy as np
import pytest

import driftline
from driftline import policies
from driftline.core.rows import Layout, Rows
from driftline.evaluation.periodic_streams import cyclic_stream
from driftline.policies.adaptive_schedule import AdaptiveSchedule
from driftline.policies.trial_scores import TrialScores


def run(stream, policy="auto", **options):
    options = {"model": "linear", "detector": "inactive"} | options
    first = int(0.7 * len(stream.concepts))
    return driftline.backtest(stream.columns, "target", policy=policy, score_from=first, **options)


def chosen(result):
    candidate, trust = result.stealthy.engine.trainer.policy.choice
    return candidate.weighting if trust > 0.5 else "equal"


@pytest.mark.parametrize(
    ("cycle", "aims"),
    [
        ((0,), {"equal"}),
        ((0, 1, 2), {"forecast"}),
        (tuple(np.arange(36).repeat(9)[:36].tolist()), {"forgetting", "since_drift", "forecast"}),
    ],
    ids=["no drift", "cycle", "new concepts"],
)
@pytest.mark.slow
def test_with_a_period_it_picks_what_has_worked(cycle, aims):
    stream, spans = cyclic_stream(36, 100, cycle), {"period": 100, "window": 2_000}
    auto, rolling = run(stream, **spans), run(stream, "rolling", **spans)
    assert chosen(auto) in aims
    assert auto.metrics["mae"] <= (1.01 if "equal" in aims else 0.85) * rolling.metrics["mae"]


def test_rows_since_a_drift_win_when_the_earlier_ones_mislead():
    layout, policy = Layout.numeric(1), policies.create("auto", period=100, window=5_000)
    rows = Rows.blank(1_600, layout)
    rows.x[:], rows.y[:] = 0, np.random.default_rng(0).normal(rows.number >= 1_050, 0.01)

    def trial(past, weights):
        return lambda test: np.full((test.size, 1), np.average(past.y, weights=weights))

    for end in range(1_100, 1_601, 100):
        occasion = policies.Occasion("schedule", layout, 1_050, end, np.nan, "mine", 0, trial)
        weights = policy.weigh(rows.take(slice(end)), occasion)
    assert policy.choice[0].weighting == "since_drift"
    assert np.array_equal(weights > 0, rows.number >= 1_050)


@pytest.mark.slow
def test_without_a_period_it_finds_a_cycle():
    stream = cyclic_stream(56, 500)
    auto = run(stream)
    assert chosen(auto) == "forecast"
    assert auto.metrics["mae"] < 0.7 * run(stream, AdaptiveSchedule()).metrics["mae"]


def test_without_a_period_it_spends_no_fit_where_nothing_is_promising(monkeypatch):
    from driftline.models.linear import Linear

    fits, fit = [], Linear.fit
    monkeypatch.setattr(Linear, "fit", lambda *both: fits.append(fit(*both)))
    stream = cyclic_stream(40, 500, (0,))
    auto = run(stream)
    assert auto.stealthy.engine.trainer.policy.review_at > 20_000  # a review took place
    assert len(fits) == len(auto.fits)
    assert auto.metrics == run(stream, AdaptiveSchedule()).metrics


def trust_after(gains, level_harm=0.0):
    rng, scores = np.random.default_rng(0), TrialScores(1)
    for gain in gains:
        loss = 1 - gain + rng.normal(0, 0.1, 400)
        scores.advance()
        scores.add(0, np.ones((2, 400)), np.array([loss, loss + level_harm]))
    return scores.best()[1]


def test_trust_takes_repeated_wins_and_is_lost_at_once():
    assert trust_after([0.3]) == 0
    assert trust_after([0.3] * 3) == 1
    assert trust_after([0.3, -0.3] * 8) == 0
    assert trust_after([0.3] * 20 + [-0.1]) == 0
    assert trust_after([-0.3] * 20 + [0.3] * 3) == 1


def test_a_better_ranking_does_not_excuse_worse_levels():
    assert trust_after([0.02] * 10) == 1
    assert trust_after([0.02] * 10, level_harm=0.05) == 0
