"""One unbroken spell of owning a shard: fence the last owner, restore, then batch after batch."""

import logging
import math
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

from driftline.adapters.kafka.clients.base import Client, Outage, Partition
from driftline.adapters.kafka.frames import Position
from driftline.adapters.kafka.gauges import WorkerMetrics
from driftline.adapters.kafka.layout import read_layout
from driftline.adapters.kafka.merge import Capacity, MergedReader
from driftline.adapters.kafka.offsets import starting_offsets
from driftline.adapters.kafka.outbox import Outbox
from driftline.adapters.kafka.store import TopicStore
from driftline.adapters.live.fits import FitProcess
from driftline.adapters.live.learner import Learner
from driftline.adapters.settings.kafka import WorkerSettings
from driftline.core.spans import parse_seconds
from driftline.pipeline.stealthy import Stealthy

log = logging.getLogger(__name__)

# Chosen by hand.
SLICE_MESSAGES = 2_048  # handed to the pipeline at a time; a fit can start or land between slices
LINGER_SECONDS = 0.05  # the least time from one transaction to the next, short of a backlog
BATCH_SECONDS = 0.1  # the most work in one transaction
IDLE_SECONDS = 0.1
LOOK_SECONDS = 1.0  # how often an idle shard asks for its lag, and so finds a lost broker
LAYOUT_SECONDS = 10.0
BACKLOG = 5_000  # messages
WORK_PER_SNAPSHOT = 10  # low, because a takeover waits for the journal to be replayed


class Context(NamedTuple):
    """What a worker's shards share."""

    settings: WorkerSettings
    client: Client
    metrics: WorkerMetrics
    fits: FitProcess
    membership: Callable[[], Any]
    new_pipeline: Callable[[], Stealthy]
    given: Mapping[str, Any]  # the pipeline's options that the user chose


class Shard:
    """After any error memory may be ahead of the journal, so the shard must be made anew."""

    def __init__(
        self, context: Context, number: int, stop: threading.Event, resources: ExitStack
    ) -> None:
        self._context, self._number, self._stop = context, number, stop
        settings, client = context.settings, context.client
        self.lock = threading.Lock()  # held while the pipeline is in use
        self.is_at_end = False
        self._admin = admin = resources.enter_context(closing(client.admin()))
        self._layout = layout = read_layout(admin, settings.topics)
        context.membership()  # raises, rather than fence the new owner, if the worker is out
        self._writer = resources.enter_context(closing(client.writer(f"{settings.name}-{number}")))
        self._store = store = TopicStore(
            client, admin, Partition(layout.topics.state, number), stop
        )
        self._learner = Learner(
            store, context.new_pipeline, context.metrics, context.fits, WORK_PER_SNAPSHOT
        )
        self.stealthy = self._learner.stealthy
        self._learner.adopt(context.given)
        saved = None if store.is_new else store.position
        offsets = starting_offsets(admin, settings, layout, number, saved)
        self._reader = resources.enter_context(
            closing(MergedReader(client, admin, layout.topics, offsets))
        )
        self._outbox = Outbox(self._learner, layout.topics, number)
        self._looked = self._began = self._wait_until = -math.inf
        self._layout_checked = time.monotonic()
        self._lag_at_last_fit = math.inf
        # This entry settles where a new pipeline starts, and shows that the shard is ours.
        self._feed_slice(Capacity(0, True, True))
        self._commit()

    def step(self) -> None:
        """Wait a little for work, and do one transaction's worth."""
        self._await_work()
        with self.lock:
            self._work()
        if self._store.has_unwritten:
            self._commit()
        lag = self._reader.lag
        for topic, count in lag.items():
            self._context.metrics.lag.labels(self._number, topic).set(count)
        self.is_at_end = not (lag.total() or self._learner.fitting)
        self._check_layout()

    def finish(self) -> None:
        """Leave a snapshot with no entries after it, which any later release can start from."""
        if self._store.unsnapshotted:
            with self.lock:
                self._learner.snapshot()
        while self._store.has_unwritten:
            self._commit()

    def _commit(self) -> None:
        """Outputs, journal and offsets become visible together, or not at all."""
        writer, metrics = self._writer, self._context.metrics
        dead_letters = len(self._outbox.records[self._layout.topics.dead_letters])
        writer.begin()
        with self.lock:
            self._outbox.collect_events()
        self._outbox.write(writer)
        self._store.write(writer)
        writer.send_offsets(self._store.position.by_partition, self._context.membership())
        writer.commit()
        self._store.trim()
        metrics.transactions.labels(self._number).inc()
        metrics.dead_letters.labels(self._number).inc(dead_letters)

    def _await_work(self) -> None:
        reader, learner = self._reader, self._learner
        while learner.fitting and not learner.fit_ready and time.monotonic() < self._wait_until:
            if self._stop.wait(0.005):
                return
        is_busy = reader.lag.total() or learner.fit_ready or self._store.has_unwritten
        has_messages = reader.wait(0 if is_busy else IDLE_SECONDS)
        if reader.lag.total() < BACKLOG:
            self._stop.wait(self._began + LINGER_SECONDS - time.monotonic())
        self._began = time.monotonic()
        if has_messages or self._began - self._looked > LOOK_SECONDS:
            reader.refresh_ends()
            self._looked = self._began

    def _work(self) -> None:
        store, learner = self._store, self._learner
        if learner.snapshot_due and not store.is_snapshotting:
            learner.snapshot()
        deadline = time.monotonic() + BATCH_SECONDS
        while not self._poll_fits() and self._feed_slice(self._capacity()):
            if time.monotonic() > deadline:
                break

    def _feed_slice(self, capacity: Capacity) -> bool:
        """Returns whether there was anything to journal."""
        messages = self._reader.take(capacity)
        layout = self._layout
        offsets = [(*partition, offset) for partition, offset in self._reader.offsets.items()]
        position = Position(offsets, layout.shards, layout.counts[layout.topics.events])
        if capacity.size and position == self._store.position:
            return False
        self._store.position = position
        self._outbox.feed(messages)
        return True

    def _capacity(self) -> Capacity:
        options, (rows, labels) = self.stealthy.options, self.stealthy.room()
        size = min(
            SLICE_MESSAGES,
            (min(self.stealthy.engine.max_pending, options.max_early_labels) + 1) // 2,
        )
        return Capacity(size, for_events=rows >= size, for_labels=labels >= size)

    def _poll_fits(self) -> bool:
        """Install a finished fit and start the next. Returns whether to wait for that one.

        A backlog can be read faster than a model is fitted, and would all be answered by a stale
        one. So a shard that has gained on a backlog since its last fit waits a while for the next.
        """
        learner = self._learner
        was_fitting = learner.fitting and not learner.fit_ready
        learner.poll_fits()
        if was_fitting or not learner.fitting:
            return False
        lag, before = self._reader.lag.total(), self._lag_at_last_fit
        self._lag_at_last_fit = lag if lag > BACKLOG else math.inf
        waits = BACKLOG < lag < before
        seconds = parse_seconds(self._context.settings.fit_wait, "--fit-wait") if waits else 0
        self._wait_until = time.monotonic() + seconds
        return waits

    def _check_layout(self) -> None:
        if time.monotonic() - self._layout_checked > LAYOUT_SECONDS:
            self._layout_checked = time.monotonic()
            if read_layout(self._admin, self._layout.topics) != self._layout:
                raise Outage("the number of partitions has changed")
