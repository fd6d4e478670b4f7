"""A read-only server that follows the model of a Kafka pipeline."""

import contextlib
from typing import cast

from driftline.adapters.codecs.answers import Answer, answers
from driftline.adapters.codecs.messages import Batch
from driftline.adapters.http.app import Api
from driftline.adapters.http.monitor import Shard
from driftline.adapters.http.run import run_api
from driftline.adapters.http.server import Listener
from driftline.adapters.kafka.replica import Replica
from driftline.adapters.live.prometheus import Metrics
from driftline.adapters.live.start import check_settings
from driftline.adapters.settings import Settings
from driftline.pipeline.options import Options


class Follower:
    """Answers from the replica's loop, and stores nothing."""

    def __init__(self, replica: Replica, settings: Settings) -> None:
        self._replica, self._shard = replica, settings.shard
        self._unchecked = settings.given_of(Options)

    def healthy(self) -> bool:
        return self._replica.error is None

    def ready(self) -> bool:
        return self._replica.ready()

    def shards(self) -> dict[int, Shard]:
        return {} if self._replica.loop is None else {self._shard: cast(Shard, self._replica)}

    def serve(self, batch: Batch) -> list[Answer]:
        shard = self.shards()[self._shard]
        with shard.lock:
            predictions = shard.loop.peek(batch.rows)
        predictions.ids = batch.ids
        return answers(predictions)

    def tend(self) -> None:
        if self._replica.error is not None:
            raise self._replica.error
        if self._unchecked and self._replica.loop is not None:
            check_settings(self._replica.loop, self._unchecked, "the pipeline's state")
            self._unchecked = {}


def run_replica(settings: Settings, listener: Listener) -> None:
    with contextlib.closing(Replica(settings)) as replica:
        replica.start()
        follower = Follower(replica, settings)
        run_api(listener, Api(follower, Metrics(), follower.serve, None), follower.tend)
