"""Gets a process ready to answer without pauses."""

import contextlib
import gc
import logging
import sys

import numpy as np

from driftline.core.errors import DriftlineError
from driftline.pipeline.options import Options
from driftline.pipeline.stealthy import Stealthy

log = logging.getLogger(__name__)

_ROWS = 400
_SETTINGS = ("model", "detector", "model_settings", "detector_settings", "task")


def rehearse(options: Options, fits: bool = True) -> None:
    """Load kernels and libraries on made-up rows, so that no event waits for them."""
    log.info("loading the model's code; the first start on a machine compiles it")
    x = np.random.default_rng(0).random((_ROWS, 2))
    labels = x[:, 0] if options.task == "regress" else x[:, 0] > 0.5
    with contextlib.suppress(DriftlineError):  # a setting may name a column that these rows lack
        chosen = {name: getattr(options, name) for name in _SETTINGS}
        loop = Stealthy(**chosen, background_fits=not fits)
        loop.process(x, None, range(_ROWS), labels, range(1, _ROWS + 1))
        loop.status()


def shorten_pauses() -> None:
    """For a process that serves, once it has started."""
    # A full collection walks every pending id, and serving leaves hardly any cycles to find.
    gc.freeze()
    gc.set_threshold(100_000)
    # By default a background thread may keep the GIL for 5 ms after each system call of ours.
    sys.setswitchinterval(0.0002)
