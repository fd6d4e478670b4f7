import numpy as np
import pytest
from river import checks, drift, evaluate, forest, metrics, preprocessing, tree

import driftline
from driftline.adapters.river import DriftDetector, StealthyClassifier, StealthyRegressor
from driftline.core.errors import SettingError


def flipping(size=2_000):
    x = np.random.default_rng(0).normal(size=(size, 2))
    y = (x[:, 0] > 0) ^ (np.arange(size) >= size // 2)
    return [{"a": a, "b": b} for a, b in x.tolist()], y.tolist()


@pytest.mark.parametrize("wrapper", [StealthyClassifier, StealthyRegressor])
@pytest.mark.slow
def test_passes_rivers_own_checks(wrapper):
    checks.check_estimator(wrapper())


@pytest.mark.parametrize("delay", [0, 50])
@pytest.mark.slow
def test_progressive_validation_serves_what_a_backtest_does(delay):
    rows, y = flipping()
    options = {"model": "linear", "detector": "adwin", "policy": "since_drift"}
    wrapper = StealthyClassifier(**options)
    steps = evaluate.iter_progressive_val_score(
        zip(rows, y, strict=True),
        wrapper,
        metrics.Accuracy(),
        delay=delay + 1,
        yield_predictions=True,
    )
    served = [step["Prediction"] for step in steps]
    twin = driftline.Stealthy(**options)
    after = np.minimum(np.arange(len(y)) + 1 + delay, len(y))
    assert served == twin.process(rows, None, range(len(y)), y, after).prediction
    assert wrapper.stealthy.status().predictions == wrapper.stealthy.status().labels == len(y)
    assert np.mean(np.equal(served[-500:], y[-500:])) > 0.9


def test_serves_at_the_end_of_a_pipeline():
    model = preprocessing.StandardScaler() | StealthyClassifier("hoeffding", "adwin")
    rows, y = flipping()
    score = evaluate.progressive_val_score(zip(rows, y, strict=True), model, metrics.Accuracy())
    assert score.get() > 0.8


def test_rows_that_get_no_label_are_forgotten():
    wrapper = StealthyRegressor("linear", "inactive", max_pending=10)
    for number in range(50):
        wrapper.predict_one({"a": number % 3})
    assert sum(map(len, wrapper._waiting.values())) == 10


@pytest.mark.parametrize("name", ["auto_errors", "adwin", "ddm"])
def test_a_detector_retrains_rivers_models(name):
    rows, y = flipping()
    learners = [
        drift.DriftRetrainingClassifier(
            tree.HoeffdingTreeClassifier(), DriftDetector(name), train_in_background=False
        ),
        forest.ARFClassifier(n_models=3, drift_detector=DriftDetector(name), seed=0),
    ]
    for learner in learners:
        score = evaluate.progressive_val_score(
            zip(rows, y, strict=True), learner, metrics.Accuracy()
        )
        assert score.get() > 0.85
    assert learners[1].n_drifts_detected() > 0


def test_a_detector_flags_only_the_value_that_fired_and_clones_afresh():
    detector, flags = DriftDetector("page_hinkley", threshold=20), []
    values = [0.0] * 100 + [1.0] * 100
    for value in values:
        detector.update(value)
        flags.append(detector.drift_detected)
    ours = driftline.detectors.create("page_hinkley", threshold=20)
    assert flags == (ours.update_many(values) == 2).tolist() and sum(flags) == 1
    assert detector.clone().detector.threshold == 20 and not detector.clone().detector.drifted


def test_a_many_feature_detector_is_refused():
    with pytest.raises(SettingError, match="watches whole rows"):
        DriftDetector("auto_features")
