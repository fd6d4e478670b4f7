"""Reads a pipeline's model from its state topic, and sends commands to its worker."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing

import msgspec

from driftline.adapters.kafka.backoff import Backoff
from driftline.adapters.kafka.clients import choose_client
from driftline.adapters.kafka.clients.base import (
    CALL_SECONDS,
    Admin,
    OffsetLost,
    Offsets,
    Outage,
    Partition,
)
from driftline.adapters.kafka.frames import Frame
from driftline.adapters.kafka.store import StateReader, Stopped
from driftline.adapters.live.journal import Command, obey, reopened, replay
from driftline.adapters.settings.kafka import Connection
from driftline.core.errors import DriftlineError, SettingError, StateError
from driftline.pipeline.stealthy import Stealthy

log = logging.getLogger(__name__)

READ_SECONDS, COMMAND_SECONDS = 300.0, 30.0


class Replica:
    """A copy of one shard's pipeline that follows the journal. It writes nothing and never fits.

    While the brokers are away it keeps the last pipeline that it had.
    """

    def __init__(self, connection: Connection) -> None:
        self.stealthy: Stealthy | None = None
        self.lock = threading.Lock()  # held while the pipeline changes
        self.error: Exception | None = None  # what has ended the following for good
        self.offsets: Offsets | None = None  # how far the worker had read, once caught up
        self.client = choose_client(connection)
        self._partition = Partition(connection.topics.state, connection.shard)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="replica", daemon=True)

    def start(self) -> None:
        """Raises at once if the brokers, the pipeline or the shard are not there."""
        with closing(self.client.admin()) as admin:
            topic, shard = self._partition
            shards = admin.partition_counts([topic]).get(topic)
        if shards is None:
            raise SettingError(f"there is no topic {topic}; check --name")
        if shard >= shards:
            raise SettingError(f"there is no shard {shard}; {topic} has {shards}, from 0")
        self._thread.start()

    def ready(self) -> bool:
        return self.stealthy is not None and self.error is None

    def wait_for(self, reached: Callable[[Offsets], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self.offsets is None or not reached(self.offsets):
            if self.error is not None:
                raise self.error
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
        return True

    def close(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join(CALL_SECONDS)

    def _run(self) -> None:
        backoff = Backoff(self._stop)
        while not self._stop.is_set():
            try:
                with closing(self.client.admin()) as admin:
                    self._follow(admin, backoff)
            except (Outage, OffsetLost) as error:
                backoff.wait_after(error)
            except Stopped:
                return
            except Exception as error:
                log.error("stopped following %s: %s", self._partition, error)
                self.error = error
                return

    def _follow(self, admin: Admin, backoff: Backoff) -> None:
        with closing(StateReader(self.client, admin, self._partition)) as reader:
            end = admin.offsets([self._partition], "stable")[self._partition]
            # A new copy catches up out of sight, so that answers never go back in time.
            stealthy, offsets = _advance(None, {}, reader.up_to(end, self._stop))
            backoff.reset()
            frames: list[Frame] = []
            while not self._stop.is_set():
                with self.lock:
                    stealthy, offsets = _advance(stealthy, offsets, frames)
                    self.stealthy, self.offsets = stealthy or self.stealthy, offsets
                frames = reader.poll(0.2)


def read_pipeline(connection: Connection) -> Stealthy:
    """The shard's pipeline as last committed."""
    with closing(Replica(connection)) as replica:
        return _catch_up(replica, connection)


def send_command(connection: Connection, command: Command) -> Stealthy:
    """Have the shard's worker carry out a command. Returns the pipeline as it is afterwards."""
    obey(read_pipeline(connection), command)  # on a copy, so that a refusal is explained here
    commands = Partition(connection.topics.commands, connection.shard)
    with closing(Replica(connection)) as replica:
        with closing(replica.client.admin()) as admin, closing(replica.client.writer()) as writer:
            record = command.action.encode(), msgspec.json.encode(command)
            writer.send(commands.topic, [record], commands.number)
            writer.flush()
            end = admin.offsets([commands], "end")[commands]
        stealthy = _catch_up(replica, connection)
        if not replica.wait_for(lambda offsets: offsets.get(commands, 0) >= end, COMMAND_SECONDS):
            raise DriftlineError(
                f"no worker of {connection.name} has taken the command in {COMMAND_SECONDS:g} s; "
                f"it waits in {commands.topic} for the next one"
            )
        return replica.stealthy or stealthy


def _catch_up(replica: Replica, connection: Connection) -> Stealthy:
    replica.start()
    if not replica.wait_for(lambda offsets: True, READ_SECONDS):
        raise Outage(f"could not read {connection.topics.state} in {READ_SECONDS:g} s")
    if replica.stealthy is None:
        raise StateError(f"{connection.name} has no model yet; start a worker with `driftline run`")
    return replica.stealthy


def _advance(
    stealthy: Stealthy | None, offsets: Offsets, frames: Iterable[Frame]
) -> tuple[Stealthy | None, Offsets]:
    for frame in frames:
        if stealthy is None:
            stealthy = reopened(frame.body)
        else:
            replay(stealthy, frame.body)
        offsets = frame.position.by_partition
    return stealthy, offsets
