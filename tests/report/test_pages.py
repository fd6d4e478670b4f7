import numpy as np
import pytest

from driftline.adapters import report
from driftline.adapters.report import wording
from driftline.core.limits import MAX_TEXT
from driftline.core.rows import Layout
from driftline.pipeline.events import Drift, Shift
from driftline.pipeline.monitoring.timeline import Timeline
from tests.report.runs import CHANGE, MARKUP, drifting


def test_the_map_shows_what_moved_and_when():
    page = report.backtest_page("data", drifting())
    changes = {strip.name: np.array(strip.changes) for strip in page.strips}
    at = CHANGE // page.axis.span
    assert changes.pop("calm").max() < 0.2
    assert changes.keys() == {MARKUP, "kind", "gappy"}
    for strip in changes.values():
        assert strip[:at].max() < 0.2
        assert strip[at + 1 :].mean() > 0.5


def test_the_headline_and_the_curve_agree_with_the_scores():
    result = drifting()
    page = report.backtest_page("data", result)
    assert f"wrong on {1 - result.metrics['accuracy']:.1%} of rows" in page.headline
    span = page.axis.span
    assert page.curves[0].values[30] == pytest.approx(result.errors[30 * span :][:span].mean())


def test_a_loss_is_called_a_loss():
    assert "worse than 10.0%" in wording.verdict(0.2, 0.1, "a rival", is_rate=True)


def test_the_page_is_bounded_whatever_the_stream():
    names = tuple(f"{at}".ljust(MAX_TEXT, "<") for at in range(200))
    timeline = Timeline()
    timeline.grow(Layout(names, (0,) * len(names)))
    timeline.add_rows(np.ones((9_000, len(names))), np.zeros(9_000), 0)
    shift = Shift(names[0], "level", names[0], 0.5, list(names[:11]), [1 / 11] * 11, [1 / 11] * 11)
    drifts = [
        Drift(row, row, "features", "auto", list(names), summary=names[0], shifts=[shift] * 5)
        for row in range(9_000)
    ]
    assert len(report.render(report.detect_page("data", timeline, drifts)).encode()) < 3_000_000
