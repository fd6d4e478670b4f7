"""Waits between attempts."""

import logging
import random
import threading

log = logging.getLogger(__name__)

FIRST_SECONDS, LONGEST_SECONDS = 0.2, 5.0


class Backoff:
    def __init__(self, stop: threading.Event, **fields: object) -> None:
        self._stop, self._fields = stop, fields
        self._seconds = FIRST_SECONDS

    def wait_after(self, error: Exception) -> None:
        if self._stop.is_set():
            return
        # The spread keeps two claimants of a shard from fencing each other in step.
        seconds = self._seconds * random.uniform(0.5, 1)
        log.warning("%s; trying again in %.1f s", error, seconds, extra={"fields": self._fields})
        self._seconds = min(2 * self._seconds, LONGEST_SECONDS)
        self._stop.wait(seconds)

    def reset(self) -> None:
        self._seconds = FIRST_SECONDS
