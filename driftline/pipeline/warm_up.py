"""Loads the kernels and libraries that a pipeline needs, so that no real row waits for them."""

import contextlib
from collections.abc import Callable

import numpy as np

from driftline.core.errors import DriftlineError
from driftline.core.random import draws_for
from driftline.pipeline.review import FIRST_REVIEW, wants_histories
from driftline.pipeline.stealthy import Stealthy
from driftline.pipeline.training.fit import FitJob, FitResult

_ROWS = 256  # enough for a fit; with their labels, a call after which the detectors look


def warm_up(stealthy: Stealthy, fit: Callable[[FitJob], FitResult] | None = FitJob.run) -> None:
    """Runs made-up rows through new parts with the same settings. `stealthy` is only read.

    `fit` runs a fit in the process where the real ones will run; None leaves that out.
    """
    model, detector, _ = stealthy.engine.parts
    task = stealthy.engine.converter.targets.task
    x = np.random.default_rng(0).random((2, _ROWS))
    rows = {"a": x[0], "b": x[1], "c": ["p", "q"] * (_ROWS // 2), "at": np.arange(_ROWS) * 3_600}
    labels = x[0] if task == "regress" else x[0] > 0.5
    with contextlib.suppress(DriftlineError):  # a setting may name a column that these rows lack
        twin = Stealthy(model, detector.fresh(), task=task, time="at", background_fits=True)
        for first in (0, _ROWS):  # before a fit, and after it
            twin.process(rows, None, range(first, first + _ROWS), labels, range(1, _ROWS + 1))
            twin.request_fit()
            if fit and not first and (job := twin.fit_job()):
                twin.install(fit(job))


def warm_up_histories(stealthy: Stealthy) -> None:
    """Likewise for what only begins once entities are found, which a live stream cannot await."""
    model = stealthy.engine.parts.model
    if not wants_histories(stealthy.options, model):
        return
    y = np.random.default_rng(0).random(FIRST_REVIEW)
    rows = {"a": y, "c": ["p", "q"] * (len(y) // 2), "at": np.arange(len(y)) * 3_600}
    labels = y if "classify" not in model.tasks else y > 0.5
    twin = Stealthy(
        model, "inactive", time="at", entities="c", columns={"c": "text"}, background_fits=True
    )
    twin.process(rows, None, range(len(y)), labels)
    twin.engine.observe()
    twin.engine.review()
    twin.peek(rows)
    draws_for(np.arange(1), 0)
    twin.engine.parts.model.load_long_kernels(twin.engine.served.rows)
