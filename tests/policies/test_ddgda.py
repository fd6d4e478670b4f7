import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import driftline
from benchmarks.ddgda_streams import Oracle, stock_panel
from driftline import policies
from driftline.core.errors import SettingError, StateError
from driftline.core.rows import CATEGORICAL, CLOCK, NUMERIC, Layout, Rows
from driftline.evaluation.periodic_streams import cyclic_stream

PERIOD = 100


def run(columns, policy, period=PERIOD, **options):
    defaults = {"model": "linear", "detector": "inactive"}
    if isinstance(policy, str):
        defaults |= {"period": period, "window": 16 * period}
    first = int(0.62 * len(columns["target"]))
    return driftline.backtest(
        columns, "target", policy=policy, score_from=first, **defaults | options
    )


def error(result):
    metrics = result.metrics
    return -metrics["ic"] if "ic" in metrics else metrics.get("mae") or 1 - metrics["accuracy"]


def gap_closed(stream, period=PERIOD, settings=None, **options):
    concepts = tuple(stream.concepts[::period].tolist())
    knowing = Oracle(period=period, window=16 * period, concepts=concepts)
    oracle = error(run(stream.columns, knowing, check_rows=0, **options))
    rolling = error(run(stream.columns, "rolling", period, **options))
    ddgda = error(run(stream.columns, "ddgda", period, policy_settings=settings or {}, **options))
    assert rolling - oracle > 0.1 * abs(oracle)
    return (rolling - ddgda) / (rolling - oracle)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ({}, {}),
        ({"classify": True}, {}),
        ({}, {"label_delay": PERIOD}),
        ({}, {"settings": {"proxy_steps": 30}}),
        ({"cycle": (0, 0, 1, 2, 1)}, {}),
        ({"cycle": (0, 1, 2, 3) * 5 + (0, 1, 2) * 20, "periods": 70}, {}),
        ({"bent": True, "dims": 4}, {"model": "lightgbm", "model_settings": {"rounds": 20}}),
    ],
    ids=["numbers", "classes", "late labels", "iterative", "uneven", "new cycle", "trees"],
)
@pytest.mark.slow
def test_it_closes_most_of_the_gap_to_an_oracle(shape, options):
    stream = cyclic_stream(**{"periods": 40, "period": PERIOD} | shape)
    assert gap_closed(stream, **options) >= 0.7


@pytest.mark.parametrize("loss", ["squared", "ic"])
@pytest.mark.slow
def test_it_ranks_a_panel_nearly_as_well_as_an_oracle(loss):
    stream = stock_panel(periods=32, days=10, stocks=50, dims=5, ic=0.3)
    options = {"time": "time", "columns": {"stock": "ignore"}}
    concepts = tuple(stream.concepts[::500].tolist())
    shared = {"model": "linear", "detector": "inactive", "score_from": 10_000, **options}
    spans = {"period": "10d", "window": "160d"}
    rolling, ddgda, oracle = (
        driftline.backtest(stream.columns, "target", **shared, **more).metrics["ic"]
        for more in (
            {"policy": "rolling", **spans},
            {"policy": "ddgda", "policy_settings": {"loss": loss}, **spans},
            {"policy": Oracle(period=500, window=8_000, concepts=concepts), "check_rows": 0},
        )
    )
    assert ddgda - rolling >= 0.7 * (oracle - rolling) > 0.02


def test_a_model_without_sample_weights_gains_through_resampling():
    from sklearn.neighbors import KNeighborsRegressor

    columns = cyclic_stream(30, PERIOD, dims=2, noise=0.2).columns
    rolling, ddgda = (
        error(run(columns, policy, model=KNeighborsRegressor())) for policy in ("rolling", "ddgda")
    )
    assert ddgda < 0.6 * rolling


@pytest.mark.parametrize("concepts", [1, 4])
@pytest.mark.slow
def test_it_does_no_harm_where_nothing_can_be_foreseen(concepts):
    cycle = tuple(np.random.default_rng(0).integers(concepts, size=50).tolist())
    columns = cyclic_stream(50, PERIOD, cycle).columns
    assert error(run(columns, "ddgda")) <= 1.01 * error(run(columns, "rolling"))


def test_labels_half_a_period_late_get_a_model_for_both_periods():
    columns = cyclic_stream(40, PERIOD).columns
    rolling, ddgda = (error(run(columns, p, label_delay=50)) for p in ("rolling", "ddgda"))
    assert ddgda < 0.95 * rolling


def test_trust_ends_with_the_cycle():
    stream = cyclic_stream(26, PERIOD, (0, 1) * 12 + (1, 0))
    for periods, trusted in ((24, True), (25, False)):
        head = {name: column[: periods * PERIOD] for name, column in stream.columns.items()}
        candidate, trust = run(head, "ddgda").stealthy.engine.trainer.policy.choice
        assert (candidate.weighting == "forecast" and trust > 0) == trusted


def predictions(result):
    return np.concatenate([piece.predicted for piece in result.pieces])


@pytest.mark.parametrize("policy", ["ddgda", "auto"])
@pytest.mark.parametrize("delay", [0, 130])
@pytest.mark.slow
def test_changing_the_future_changes_no_earlier_prediction(policy, delay):
    columns, cut = cyclic_stream(20, PERIOD).columns, 1_601
    changed = {name: column.copy() for name, column in columns.items()}
    changed["target"][cut - 1 - delay :] *= -50  # none has arrived when row `cut` - 1 is predicted
    changed["x0"][cut:] += 100
    first, second = (run(one, policy, label_delay=delay) for one in (columns, changed))
    assert first.stealthy.engine.trainer.policy.choice[1] == 1
    np.testing.assert_array_equal(predictions(first)[:cut], predictions(second)[:cut])
    assert not np.array_equal(predictions(first)[cut:], predictions(second)[cut:])


def serve(stealthy, columns, periods, restart=False):
    """As a live worker does: fits are jobs whose results travel as bytes."""
    from driftline.pipeline.training.fit import FitResult

    served = []
    for start in range(0, periods * PERIOD, PERIOD):
        rows = {name: column[start : start + PERIOD] for name, column in columns.items()}
        labels, ids = rows.pop("target"), list(range(start, start + PERIOD))
        served += stealthy.predict(rows, ids).prediction
        stealthy.label(ids, labels)
        result = stealthy.fit_job().run()
        stealthy.install(FitResult.from_bytes(result.to_bytes()) if restart else result)
        if restart:
            stealthy = driftline.Stealthy.from_bytes(stealthy.to_bytes(), background_fits=True)
    return served, stealthy


@pytest.mark.parametrize("policy", ["ddgda", "auto"])
@pytest.mark.slow
def test_a_live_worker_that_restarts_every_period_serves_the_same(policy):
    columns = cyclic_stream(18, PERIOD).columns
    options = {"model": "linear", "detector": "inactive", "period": PERIOD, "window": 1_200}
    (steady, _), (restarted, last) = (
        serve(
            driftline.Stealthy(policy=policy, background_fits=True, **options), columns, 18, again
        )
        for again in (False, True)
    )
    assert steady == restarted
    assert last.engine.trainer.policy.choice[1] == 1


def weigh(policy, rows, layout, now=np.nan):
    occasion = policies.Occasion("schedule", layout, 0, rows.size, now, "lightgbm", 0)
    return policy.weigh(rows, occasion)


FAULTS = [
    "constant target",
    "duplicate column",
    "empty column",
    "huge",
    "no times",
    "gap",
    "same x",
]


@given(
    faults=st.sets(st.sampled_from(FAULTS)),
    size=st.sampled_from([1, 3, 45, 400]),
    classes=st.sampled_from([0, 1, 2, 20]),
    period=st.sampled_from([1, 20, "1h", "4h"]),
    per_stamp=st.sampled_from([1, 20]),
    loss=st.sampled_from(["squared", "ic"]),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_weights_are_finite_on_awkward_rows(faults, size, classes, period, per_stamp, loss):
    rng = np.random.default_rng(0)
    layout = Layout(tuple("abcde"), (NUMERIC, NUMERIC, NUMERIC, CATEGORICAL, CLOCK), classes)
    rows = Rows.blank(size, layout)
    rows.x[:] = rng.integers(5, size=rows.x.shape)
    rows.y[:] = rng.integers(classes or 100, size=size)
    rows.time[:] = rows.number // per_stamp * 3_600
    if "constant target" in faults:
        rows.y[:] = 0
    if "duplicate column" in faults:
        rows.x[:, 1] = rows.x[:, 0]
    if "empty column" in faults:
        rows.x[:, 2] = np.nan
    if "huge" in faults:
        rows.x[::7, 0], rows.y[::9] = 1e30, 0 if classes else -1e30
    if "same x" in faults:
        rows.x[:] = 1
    if "gap" in faults:
        rows.time[size // 2 :] += 1e9
    if "no times" in faults:
        rows.time[::3] = np.nan
    policy = policies.create("ddgda", period=period, earn=False, loss=loss, memory=20, steps=1)
    for end in (size // 2 + 1, size):
        weights = weigh(policy, rows.take(slice(end)), layout, rows.time[end - 1])
        assert weights.shape == (end,)
        assert np.all(np.isfinite(weights) & (weights > 0))


def test_the_columns_that_matter_are_found_among_many():
    stream = cyclic_stream(12, PERIOD, (0, 1), dims=2, noise=0.1)
    layout = Layout.numeric(300)
    rows = Rows.blank(12 * PERIOD, layout)._replace(y=stream.columns["target"])
    rows.x[:] = np.random.default_rng(1).standard_normal(rows.x.shape)
    rows.x[:, -2], rows.x[:, -1] = stream.columns["x0"], stream.columns["x1"]
    weights = weigh(policies.create("ddgda", period=PERIOD, earn=False), rows, layout)
    assert weights[stream.concepts == 0].sum() > 0.9 * weights.sum()


def test_its_memory_is_bounded_and_checked_when_restored():
    columns = cyclic_stream(30, PERIOD).columns
    policy = run(columns, "ddgda", policy_settings={"memory": 10}).stealthy.engine.trainer.policy
    state = policy.state()
    memory = state["forecaster"]["summaries"]
    assert len(memory["grams"]) == 10
    memory["terms"]["plain"]["source"] = memory["terms"]["plain"]["source"] + 100
    with pytest.raises(StateError, match="out of range"):
        policy.fresh().restore(state)


def test_it_needs_a_period():
    with pytest.raises(SettingError, match="period"):
        policies.create("ddgda", period=None)


def test_it_recovers_from_a_row_dated_in_the_future():
    stream, layout = cyclic_stream(14, PERIOD, (0, 1), dims=1), Layout.numeric(1)
    rows = Rows.blank(14 * PERIOD, layout)._replace(y=stream.columns["target"])
    rows.x[:, 0], rows.time[:] = stream.columns["x0"], rows.number * 36
    policy = policies.create("ddgda", period="1h", earn=False)
    weigh(policy, rows.take(slice(1_001)), layout)
    early = rows.take(np.arange(1_101))
    early.time[-1] += 50 * 3_600
    weigh(policy, early, layout)
    weights = weigh(policy, rows.take(slice(1_201)), layout)
    assert weights[stream.concepts[:1_201] == 0].mean() > 2 * weights.min()
    assert policy.forecaster.learned_through == 11
