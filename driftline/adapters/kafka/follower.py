"""A read-only server that follows the model of a Kafka pipeline."""

import contextlib
from typing import cast

from driftline.adapters.codecs.answers import answers
from driftline.adapters.codecs.messages import Batch
from driftline.adapters.http.app import Api
from driftline.adapters.http.monitor import Shard
from driftline.adapters.http.run import run_api
from driftline.adapters.http.server import Listener
from driftline.adapters.kafka.replica import Replica
from driftline.adapters.live.prometheus import Metrics
from driftline.adapters.settings import Settings
from driftline.adapters.settings.text import flag
from driftline.core.errors import SettingError
from driftline.core.options import Options
from driftline.pipeline.output import Prediction


class Follower:
    """Answers from the replica's pipeline, and stores nothing."""

    def __init__(self, replica: Replica, settings: Settings) -> None:
        self._replica, self._shard = replica, settings.shard
        self._unchecked = settings.given_of(Options)

    def healthy(self) -> bool:
        return self._replica.error is None

    def ready(self) -> bool:
        return self._replica.ready()

    def shards(self) -> dict[int, Shard]:
        return {} if self._replica.stealthy is None else {self._shard: cast(Shard, self._replica)}

    def serve(self, batch: Batch) -> list[Prediction]:
        shard = self.shards()[self._shard]
        with shard.lock:
            predictions = shard.stealthy.peek(batch.rows)
        predictions.ids = batch.ids
        return answers(predictions)

    def poll(self) -> None:
        if self._replica.error is not None:
            raise self._replica.error
        if self._unchecked and self._replica.stealthy is not None:
            stealthy, given, self._unchecked = self._replica.stealthy, self._unchecked, {}
            for name in stealthy.differences(given).keys() & given:
                raise SettingError(
                    f"{flag(name)} is {given[name]!r}, but the pipeline has "
                    f"{getattr(stealthy.options, name)!r}; a replica follows its worker's options"
                )


def run_replica(settings: Settings, listener: Listener) -> None:
    with contextlib.closing(Replica(settings)) as replica:
        replica.start()
        follower = Follower(replica, settings)
        run_api(listener, Api(follower, Metrics(), follower.serve, None), follower.poll)
