"""One run through each interface, as CPU-seconds a row: predicted, learned, and with every fit.

All of them run in this process, so that starting Python and importing are left out.
"""

import contextlib
import http.client
import io
import signal
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from benchmarks import kafka_traffic
from benchmarks.everywhere.inputs import Input
from driftline import Stealthy
from driftline.adapters.cli import cli
from driftline.adapters.http.app import Api
from driftline.adapters.http.run import open_service, run_api
from driftline.adapters.http.server import Listener
from driftline.adapters.kafka.clients import choose_client
from driftline.adapters.kafka.layout import ensure_topics
from driftline.adapters.kafka.worker import Worker
from driftline.adapters.live.fits import FitProcess
from driftline.adapters.live.journal import Install
from driftline.adapters.live.prometheus import Metrics
from driftline.adapters.live.start import new_pipeline
from driftline.adapters.settings import Settings, load_settings
from driftline.core.options import Options
from driftline.pipeline.training.fit import FitJob

Choice = dict[str, str]  # a model, a detector and a policy
Interface = Callable[[Choice, Input], float]

BATCH, SINGLE_ROWS, HTTP_BATCH = 1_000, 512, 100


class FitsHere(FitProcess):
    """Fits in this process, where their time is counted."""

    def run(self, job: FitJob) -> Install:
        return Install.of(job.run())


FITS = FitsHere()


def _settings(**given: Any) -> Settings:
    return load_settings(given, given, {})


def batches(choice: Choice, data: Input) -> float:
    started = time.process_time()
    _fed(choice, data, data.size)
    return (time.process_time() - started) / data.size


def one_row(choice: Choice, data: Input) -> float:
    """The last rows of the input, after the others in batches."""
    rows, first = data.rows, data.size - SINGLE_ROWS
    loop = _fed(choice, data, first)
    started = time.process_time()
    for id in range(first, data.size):
        loop.predict_one(rows[id], id)
        loop.label_one(id, data.labels[id])
    loop.engine.observe()
    return (time.process_time() - started) / SINGLE_ROWS


def _fed(choice: Choice, data: Input, size: int) -> Stealthy:
    loop = Stealthy(**choice)
    for start in range(0, size, BATCH):
        ids = range(start, min(start + BATCH, size))
        part = slice(ids.start, ids.stop)
        loop.process(data.frame[part], ids, ids, data.labels[part], range(1, len(ids) + 1))
    loop.engine.observe()
    return loop


def command_line(choice: Choice, data: Input) -> float:
    flags = [f"--{kind}={name}" for kind, name in choice.items()]
    arguments = ["backtest", str(data.csv), "--target=y", "--json", *flags]
    started = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        cli.main(arguments, standalone_mode=False)
    return (time.process_time() - started) / data.size


def over_http(choice: Choice, data: Input) -> float:
    """Each request waits for the fit before it, so that no fit is skipped."""
    starts = range(0, data.size, HTTP_BATCH)
    bodies = [b"[%s]" % b",".join(data.messages[at : at + HTTP_BATCH]) for at in starts]
    listener, metrics = Listener("127.0.0.1", 0, None), Metrics()

    def send() -> float:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", listener.port)) as client:
            started = time.process_time() - time.thread_time()
            for body in bodies:
                client.request("POST", "/predict", body)
                if (response := client.getresponse()).status != 200:
                    raise RuntimeError(response.read())
                response.read()
                while service.stealthy.wanted_fit is not None:
                    time.sleep(0.002)
            return time.process_time() - time.thread_time() - started

    def poll() -> None:
        service.poll()
        if seconds.done():
            signal.raise_signal(signal.SIGTERM)

    with (
        tempfile.TemporaryDirectory() as folder,
        open_service(_settings(state=folder, target="y", **choice), metrics, FITS) as service,
        ThreadPoolExecutor(1) as pool,
    ):
        seconds = pool.submit(send)
        run_api(listener, Api(service, metrics, service.serve, service.command), poll)
    return seconds.result() / data.size


class Kafka:
    """A new pipeline for each run, which reads a topic that holds the whole input."""

    def __init__(self, bootstrap: str, client: str) -> None:
        self._bootstrap, self._client = bootstrap, client
        self._topics: dict[str, str] = {}

    def __call__(self, choice: Choice, data: Input) -> float:
        name = f"bench-{uuid.uuid4().hex[:8]}"
        events = self._topics.setdefault(data.name, f"{name}.events")
        where = {"bootstrap": self._bootstrap, "client": self._client, "events_topic": events}
        settings = _settings(name=name, target="y", stop_at_end=True, **where, **choice)
        client = choose_client(settings)
        with contextlib.closing(client.admin()) as admin:
            ensure_topics(admin, settings, create_renamed_inputs=True)
        if events.startswith(name):
            sent = (kafka_traffic.Sent(events, None, message) for message in data.messages)
            kafka_traffic.produce(kafka_traffic.producer(self._bootstrap), sent)
        start = partial(new_pipeline, settings.of(Options), None)
        started, worker = time.process_time(), Worker(settings, client, start, {})
        worker.fits = FITS
        worker.run(threading.Event())
        return (time.process_time() - started) / data.size
