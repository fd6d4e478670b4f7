"""A worker: a member of the pipeline's group, with a thread for each shard that it is handed.

The main thread does nothing but keep up with the group, so no restore, compilation or large
batch can cost the worker its place.
"""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from typing import Any

from driftline.adapters.kafka.backoff import Backoff
from driftline.adapters.kafka.clients.base import Client, GroupMember, OffsetLost, Outage
from driftline.adapters.kafka.gauges import WorkerMetrics
from driftline.adapters.kafka.shard import Context, Shard
from driftline.adapters.kafka.store import Stopped
from driftline.adapters.live.fits import FitProcess
from driftline.adapters.settings.kafka import WorkerSettings
from driftline.core.errors import DriftlineError
from driftline.pipeline.stealthy import Stealthy

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1
STOP_SECONDS = 20.0  # for the last transactions; Kubernetes allows 30
STUCK_SECONDS = 600.0  # a shard that takes this long over one step or restore never will finish


class ShardThread(threading.Thread):
    """Keeps a shard running: after an outage it discards memory and restores."""

    def __init__(self, context: Context, number: int) -> None:
        super().__init__(name=f"shard-{number}", daemon=True)
        self._shared, self._number = context, number
        self._stop_asked, self._is_owner = threading.Event(), True
        self._backoff = Backoff(self._stop_asked, shard=number)
        self.shard: Shard | None = None
        self.error: BaseException | None = None
        self.last_active = time.monotonic()

    def stop(self, is_owner: bool) -> None:
        self._is_owner = is_owner
        self._stop_asked.set()

    def run(self) -> None:
        while not self._stop_asked.is_set():
            self.last_active = time.monotonic()
            try:
                self._own()
            except (Outage, OffsetLost) as error:  # a restore explains a lost offset
                self._shared.metrics.outages.labels(self._number).inc()
                self._backoff.wait_after(error)
            except Stopped:
                return
            except BaseException as error:
                self.error = error
                return

    def _own(self) -> None:
        with ExitStack() as resources:
            shard = Shard(self._shared, self._number, self._stop_asked, resources)
            resources.callback(setattr, self, "shard", None)
            self._report_restore(shard)
            self.shard = shard
            while not self._stop_asked.is_set():
                self.last_active = time.monotonic()
                shard.step()
                self._backoff.reset()
            if self._is_owner:
                shard.finish()

    def _report_restore(self, shard: Shard) -> None:
        seconds, metrics = time.monotonic() - self.last_active, self._shared.metrics
        metrics.restores.labels(self._number).inc()
        metrics.restore_seconds.labels(self._number).set(seconds)
        rows = shard.stealthy.status().predictions
        fields = {"shard": self._number, "seconds": round(seconds, 3), "predictions": rows}
        log.info("serving the shard", extra={"fields": fields})


class Worker:
    def __init__(
        self,
        settings: WorkerSettings,
        client: Client,
        new_pipeline: Callable[[], Stealthy],
        given: Mapping[str, Any],
    ) -> None:
        self.metrics, self.fits = WorkerMetrics(), FitProcess()
        self._settings, self._client = settings, client
        self._new_pipeline, self._given = new_pipeline, given
        self._threads: dict[int, ShardThread] = {}
        self._is_connected = False

    def run(self, stop: threading.Event) -> None:
        """Until `stop` is set, or an error that no retry can mend is raised."""
        settings, member = self._settings, self._join(stop)
        if member is None:
            return
        context = Context(
            settings,
            self._client,
            self.metrics,
            self.fits,
            member.membership,
            self._new_pipeline,
            self._given,
        )
        with closing(member), closing(self.fits):
            try:
                self._follow_group(member, context, stop)
            finally:
                self._stop_shards()
        log.info("stopped")

    def healthy(self) -> bool:
        return not any(map(_is_stuck, list(self._threads.values())))

    def ready(self) -> bool:
        """Whether it is in the group and serves every shard that it owns, which may be none."""
        return self._is_connected and len(self.shards()) == len(self._threads)

    def shards(self) -> dict[int, Shard]:
        threads = list(self._threads.items())
        return {number: shard for number, thread in threads if (shard := thread.shard)}

    def _join(self, stop: threading.Event) -> GroupMember | None:
        settings, backoff = self._settings, Backoff(stop)
        while not stop.is_set():
            try:
                topic = settings.topics.state
                return self._client.member(settings.name, topic, settings.session_seconds)
            except Outage as error:
                backoff.wait_after(error)
        return None

    def _follow_group(self, member: GroupMember, context: Context, stop: threading.Event) -> None:
        backoff = Backoff(stop)
        while not stop.is_set() and not (self._settings.stop_at_end and self._is_at_end()):
            try:
                owned = member.poll(POLL_SECONDS)
            except Outage as error:
                self._is_connected = False
                backoff.wait_after(error)
                continue
            backoff.reset()
            self._reassign(owned, context)
            self._is_connected = member.has_joined()
            for number, thread in self._threads.items():
                if thread.error is not None:
                    raise thread.error
                if _is_stuck(thread):
                    raise DriftlineError(f"shard {number} has been stuck for {STUCK_SECONDS:g} s")

    def _reassign(self, owned: set[int], context: Context) -> None:
        for number in self._threads.keys() - owned:
            # No need to wait for it: the next owner fences whatever it still has open.
            self._threads.pop(number).stop(is_owner=False)
            for topic in self._settings.topics:
                self.metrics.lag.remove(number, topic)
            log.info("gave up the shard", extra={"fields": {"shard": number}})
        for number in owned - self._threads.keys():
            self._threads[number] = ShardThread(context, number)
            self._threads[number].start()

    def _is_at_end(self) -> bool:
        shards = self.shards().values()
        return 0 < len(self._threads) == sum(shard.is_at_end for shard in shards)

    def _stop_shards(self) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        for thread in self._threads.values():
            thread.stop(is_owner=True)
        for thread in self._threads.values():
            thread.join(max(deadline - time.monotonic(), 0))


def _is_stuck(thread: ShardThread) -> bool:
    return time.monotonic() - thread.last_active > STUCK_SECONDS
