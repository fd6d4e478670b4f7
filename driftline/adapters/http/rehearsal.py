"""Gets a process ready to answer without pauses."""

import gc
import logging

import numpy as np

from driftline import Stealthy
from driftline.pipeline.options import Options

log = logging.getLogger(__name__)

_ROWS = 300


def rehearse(options: Options) -> None:
    """Load or compile the kernels on a throwaway loop, so that no request waits for them."""
    log.info("loading the model's code; the first start on a machine compiles it")
    loop = Stealthy(options.model, options.detector, background_fits=True)
    x = np.random.default_rng(0).normal(size=(_ROWS, 2))
    labels = x[:, 0] if options.task == "regress" else x[:, 0] > 0
    loop.process(x, None, range(_ROWS), labels, range(1, _ROWS + 1))
    loop.status()


def calm_garbage_collector() -> None:
    """A full collection walks every pending id, and requests leave hardly any cycles to find."""
    gc.freeze()
    gc.set_threshold(100_000)
