"""Runs one fit beside the serving loop."""

import logging
import threading
import time

from driftline.pipeline.fitting import FitJob, FitResult

log = logging.getLogger(__name__)


class BackgroundFit:
    """Starts at once. A fit that crashes still has a result, which says that it failed.

    `result` is read back from `packed`, so that the loop gets exactly what a replay would.
    """

    def __init__(self, job: FitJob) -> None:
        self.result = job.failed("unfinished")
        self.packed, self.seconds, self.done = b"", 0.0, False
        threading.Thread(target=self._run, args=(job,), name="fit", daemon=True).start()

    def _run(self, job: FitJob) -> None:
        started = time.perf_counter()
        try:
            self.packed = job.run().to_bytes()
            self.result = FitResult.from_bytes(self.packed)
        except BaseException as error:
            log.exception("the fit crashed")
            self.result = job.failed(f"{type(error).__name__}: {error}")
            self.packed = self.result.to_bytes()
        self.seconds, self.done = time.perf_counter() - started, True
