import numpy as np
import pytest

from driftline import Stealthy
from driftline.core import neutrosophic
from driftline.detectors import create
from driftline.pipeline.events import Drift, Fit, LabelRequest
from tests.detectors.streams import reloaded


def blobs(rows, change, seed=0):
    """At the change both classes move, so that the old boundary has all rows on one side."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    x = rng.normal(size=(rows, 2)) + 4 * y[:, None]
    x[change:] += [-9, 0]
    return x, y


def plain_memberships(x, y, row, own):
    def closeness(centre, rows):
        return max(
            1 - np.linalg.norm(row - centre) / np.linalg.norm(rows - centre, axis=1).max(), 0
        )

    rivals = [closeness(x[y == other].mean(axis=0), x[y == own]) for other in set(y) - {own}]
    return (
        closeness(x[y == own].mean(axis=0), x[y == own]),
        closeness(x.mean(axis=0), x),
        max(rivals),
    )


def test_weights_and_entropy_match_their_formulas():
    rng = np.random.default_rng(0)
    y = rng.choice([0, 1, 3], 60)  # class 2 is absent
    x = rng.normal(size=(60, 3)) + y[:, None]
    t, i, f = np.transpose([plain_memberships(x, y, *pair) for pair in zip(x, y, strict=True)])
    assert neutrosophic.weights(x, y, 4) == pytest.approx(np.maximum(t + i - f, 0.001))
    t, i, f = np.transpose([plain_memberships(x, y, row, 1) for row in 2 * x])
    entropy = neutrosophic.entropy(neutrosophic.fit_centres(x, y, 4), 2 * x, np.ones(60))
    assert entropy == pytest.approx(np.clip(1 - (t + f) * abs(2 * i - 1), 0, 1))


def test_it_is_adwin_on_the_entropy_of_the_predicted_class():
    x, y = blobs(3_000, 1_500)
    z = (x - x[:300].mean(axis=0)) / x[:300].std(axis=0)
    predicted = np.random.default_rng(1).integers(2, size=2_700)
    entropy = neutrosophic.entropy(
        neutrosophic.fit_centres(z[:300], y[:300], 2), z[300:], predicted
    )
    spelt = np.array(["no", "yes"])
    detector = reloaded(create("ndd", relearn=False).train(x[:300], spelt[y[:300]]))
    signals = detector.update_predicted(x[300:], spelt[predicted])
    assert signals.any()
    assert signals.tolist() == create("adwin", delta=0.002).update_many(entropy).tolist()


def run_without_labels(piece, reload):
    """Labels come for the warm-up, and after that only on request."""
    x, y = blobs(4_000, 2_000)
    loop = Stealthy("nsvm", "ndd", "since_drift", warmup_size=300)
    loop.predict(x[:300], list(range(300)))
    loop.label(list(range(300)), y[:300])
    served, seen = [], 0
    for start in range(300, len(x), piece):
        served.extend(
            loop.predict(x[start : start + piece], range(start, start + piece)).prediction
        )
        if (start + piece) % 500 == 0:
            loop = Stealthy.from_bytes(loop.to_bytes()) if reload else loop
            for event in loop.events_since(seen):
                if isinstance(event, LabelRequest):
                    loop.label(event.ids, y[np.array(event.ids, int)])
            seen = loop.event_count
    return loop.events_since(0), np.array(served) == y[300:]


def test_the_loop_asks_for_labels_only_on_drift_and_recovers():
    events, right = run_without_labels(100, reload=False)
    warm_up, drift, request, fit = events[:4]
    assert list(map(type, events[:4])) == [Fit, Drift, LabelRequest, Fit]
    assert 2_000 <= drift.row < 2_400
    assert list(map(int, request.ids)) == list(range(drift.row, drift.row - 500, -1))
    assert (fit.reason, fit.outcome) == ("drift", "swapped")
    assert fit.training_rows + fit.check.rows == warm_up.training_rows + 450
    assert right[1_700:2_000].mean() < 0.7 < 0.9 < right[-1_000:].mean()
    assert run_without_labels(50, reload=True)[0] == events


def test_the_loop_trains_aeddm_on_both_classes():
    x, y = blobs(700, 700)
    loop = Stealthy("linear", "aeddm", "since_drift", warmup_size=700)
    loop.predict(x, range(700))
    loop.label(range(700), y)
    detector = loop.engine.monitor.detector
    assert not np.array_equal(detector.first.parameters, detector.second.parameters)
