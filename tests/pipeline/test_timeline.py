import numpy as np
import pytest

import driftline
from driftline.core.errors import StateError
from driftline.pipeline.monitoring import timeline
from driftline.pipeline.monitoring.timeline import Timeline

SIZE, DELAY = 5_000, 70


def stream():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(SIZE) < 0.1, np.nan, rng.normal(5, 2, SIZE))
    y = np.where(rng.random(SIZE) < 0.2, np.nan, rng.normal(0, 1, SIZE))
    return {"x": x, "k": rng.choice(["a", "b"], SIZE), "y": y}


def run(data):
    return driftline.backtest(data, "y", label_delay=DELAY, model="linear", detector="inactive")


def test_the_sums_match_the_rows():
    data = stream()
    result = run(data)
    kept = result.stealthy.engine.timeline
    assert kept.rows.span == kept.labels.span == 64

    def sums(values):
        return np.bincount(np.arange(SIZE) // 64, np.nan_to_num(values), timeline.BUCKETS)

    x, k = kept.starts[:2]
    assert kept.rows.sums[:, x + timeline.SUM] == pytest.approx(sums(data["x"] - kept.origins[0]))
    assert kept.rows.sums[:, k].tolist() == sums(data["k"] == data["k"][0]).tolist()
    assert kept.labels.sums[:, timeline.MODEL + 1] == pytest.approx(sums(result.errors))
    assert kept.labels.sums[:, timeline.LABELS].tolist() == sums(~np.isnan(data["y"])).tolist()
    answers, errors = kept.labels.sums[:, timeline.LAST_LABEL :][:, :2].sum(axis=0)
    assert errors / answers == pytest.approx(result.baseline["mae"])
    assert kept.delays.argmax() == DELAY.bit_length()


def test_the_sums_do_not_depend_on_when_the_loop_is_looked_at():
    data = stream()
    stealthy = driftline.Stealthy("linear", "inactive", target="y")
    pieces = ({k: v[at : at + 37] for k, v in data.items()} for at in range(0, SIZE, 37))
    driftline.backtest(
        pieces, label_delay=DELAY, stealthy=stealthy, on_piece=lambda _: stealthy.status()
    )
    np.testing.assert_equal(
        stealthy.engine.timeline.save(), run(data).stealthy.engine.timeline.save()
    )


def test_a_damaged_span_is_refused():
    state = Timeline().save()
    state["row_span"] = 0
    with pytest.raises(StateError, match="span"):
        Timeline().load(state)
