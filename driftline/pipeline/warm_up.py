"""Loads the kernels and libraries that a pipeline needs, so that no real row waits for them."""

import contextlib

import numpy as np

from driftline.core.errors import DriftlineError
from driftline.pipeline.stealthy import Stealthy

_ROWS = 400  # enough for the first fit, and for the detectors to calibrate


def warm_up(stealthy: Stealthy, fits: bool = True) -> None:
    """Runs made-up rows through new parts with the same settings. `stealthy` is only read."""
    model, detector, _ = stealthy.engine.parts
    task = stealthy.engine.converter.targets.task
    x = np.random.default_rng(0).random((2, _ROWS))
    rows = {"a": x[0], "b": x[1], "c": ["p", "q"] * (_ROWS // 2), "at": np.arange(_ROWS) * 3_600}
    labels = x[0] if task == "regress" else x[0] > 0.5
    with contextlib.suppress(DriftlineError):  # a setting may name a column that these rows lack
        twin = Stealthy(model, detector.fresh(), task=task, time="at", background_fits=not fits)
        twin.process(rows, None, range(_ROWS), labels, range(1, _ROWS + 1))
        twin.engine.observe()
