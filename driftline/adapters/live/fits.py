"""Runs fits beside the serving loop."""

import logging
import threading
import time
from collections.abc import Callable

from driftline.adapters.live.journal import Install
from driftline.pipeline.training.fit import FitJob

log = logging.getLogger(__name__)

Fitter = Callable[[FitJob], Install]


def fit_here(job: FitJob) -> Install:
    return Install.of(job.run())


class BackgroundFit:
    """Starts at once. A fit that crashes still has a result, which says that it failed.

    `result` is read back from `entry`, so that the loop gets exactly what a replay would.
    """

    def __init__(self, job: FitJob, fitter: Fitter) -> None:
        self.entry, self.result = Install(b""), job.failed("unfinished")
        self.seconds, self.done = 0.0, False
        threading.Thread(target=self._run, args=(job, fitter), name="fit", daemon=True).start()

    def _run(self, job: FitJob, fitter: Fitter) -> None:
        started = time.perf_counter()
        try:
            self.entry = fitter(job)
            self.result = self.entry.result()
        except BaseException as error:
            log.warning("the fit crashed: %r", error)
            self.result = job.failed(f"{type(error).__name__}: {error}")
            self.entry = Install.of(self.result)
        self.seconds, self.done = time.perf_counter() - started, True
