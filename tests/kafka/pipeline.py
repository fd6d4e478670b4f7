"""Drives one pipeline on the real broker. Waits are for conditions, with generous limits."""

import itertools
import json
import os
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property, partial
from pathlib import Path

import psutil
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks import kafka_traffic as traffic
from driftline.adapters.kafka.clients import choose_client
from driftline.adapters.kafka.layout import ensure_topics
from driftline.adapters.kafka.replica import read_pipeline
from driftline.adapters.kafka.worker import Worker
from driftline.adapters.live.start import new_pipeline
from driftline.adapters.settings import Settings
from driftline.core.options import Options

ROOT = Path(__file__).parents[2]
PATIENCE = int(
    os.environ.get("TEST_PATIENCE", 240)
)  # enough to compile the kernels on a busy machine

# Never fits, so its answers depend on nothing but the order of the messages.
STEADY = {"model": "hoeffding", "detector": "inactive", "policy": "since_drift"}
ADAPTIVE = STEADY | {"detector": "adwin"}

CLIENTS = "driftline.adapters.kafka.clients"
_PREFIXES = {
    "kafka-python": f"{CLIENTS}.kafka_python.KafkaPython",
    "confluent-kafka": f"{CLIENTS}.confluent.Confluent",
}


def wait_until(condition, what=None):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(0.1)
    return result


class ThreadWorker:
    """A worker inside the test's process, which starts at once and can be looked into."""

    def __init__(self, settings):
        given = settings.given_of(Options)
        start = partial(new_pipeline, given, settings.warm_start)
        self.worker = Worker(settings, choose_client(settings), start, given)
        self._stop, self._is_joined = threading.Event(), False
        pool = ThreadPoolExecutor(1)
        self._outcome = pool.submit(self.worker.run, self._stop)
        pool.shutdown(wait=False)

    def shards(self):
        if self._outcome.done() and not self._is_joined:
            self.join()  # raises what it died of
        return self.worker.shards()

    def metric(self, name, **labels):
        registry = self.worker.metrics.registry
        return registry.get_sample_value(f"driftline_{name}", {"shard": "0", **labels})

    def join(self):
        self._is_joined = True
        self._outcome.result(PATIENCE)

    def stop(self):
        self._stop.set()
        self.join()

    def kill(self):
        self._stop.set()
        self._outcome.exception(PATIENCE)


class ProcessWorker(subprocess.Popen):
    def __init__(self, plan, arguments, log):
        self._log = log
        command = [sys.executable, "-m", "tests.kafka.launcher", json.dumps(plan), *arguments]
        with log.open("wb") as file:
            super().__init__(command, cwd=ROOT, stdout=file, stderr=file)

    @property
    def output(self):
        return self._log.read_text()

    def logged(self, message):
        assert self.poll() is None, self.output
        lines = [json.loads(line) for line in self.output.split("\n")[:-1]]
        return [line for line in lines if message in line["message"]]

    def is_frozen(self):
        assert self.poll() is None, self.output
        return psutil.Process(self.pid).status() == psutil.STATUS_STOPPED

    def stop(self):
        self.terminate()
        assert self.wait(PATIENCE) == 0, self.output


class Pipeline:
    def __init__(self, bootstrap, client, folder):
        name = f"test-{uuid.uuid4().hex[:8]}"
        self.bootstrap, self.name, self.client, self.folder = bootstrap, name, client, folder
        self.address = {"bootstrap": bootstrap, "name": name, "client": client}
        self.address["connect_timeout"] = "60s"
        self._workers = []
        self._clock = itertools.count(time.time_ns() // 1_000_000 - 3_600_000)

    @cached_property
    def admin(self):
        return AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 0})

    def topic(self, role):
        return f"{self.name}.{role}"

    def client_class(self, role):
        return _PREFIXES[self.client] + role

    def settings(self, **options):
        settings = Settings(**self.address | options)
        settings.given = frozenset(options)
        return settings

    def flags(self, **options):
        passed = options.pop("client_settings", {})
        pairs = [*(self.address | options).items()]
        pairs += [("client_settings", f"{name}={value}") for name, value in passed.items()]
        return [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in pairs
        ]

    def create(self, **options):
        settings = self.settings(**options)
        with closing(choose_client(settings).admin()) as admin:
            ensure_topics(admin, settings, create_renamed_inputs=True)

    def create_by_hand(self, partitions, **config):
        """`partitions` is by role."""
        new = {self.topic(role): count for role, count in partitions.items()}
        asked = [NewTopic(topic, count, **config) for topic, count in new.items()]
        for creation in self.admin.create_topics(asked).values():
            creation.result()
        wait_until(lambda: new.keys() <= self.admin.list_topics(timeout=60).topics.keys())

    def traffic(self, size, drift_every=1_500, delay=100):
        return list(traffic.interleaved(self.name, traffic.stream(size, drift_every), delay))

    def message(self, role, value, key=None):
        encoded = json.dumps(value).encode() if isinstance(value, dict | list) else value
        return traffic.Sent(self.topic(role), key, encoded)

    def send(self, messages, sender=None):
        """Each gets a later timestamp than the last, so the order across topics is settled."""
        stamped = (message._replace(timestamp=next(self._clock)) for message in messages)
        traffic.produce(sender or traffic.producer(self.bootstrap), stamped)

    def read(self, role, **settings):
        messages = traffic.read_to_end(self.bootstrap, self.topic(role), **settings)
        return [json.loads(message.value()) for message in messages]

    def wait_for(self, count, role="predictions"):
        def arrived():
            for worker in self._workers:
                if isinstance(worker, ThreadWorker):
                    worker.shards()
            time.sleep(0.2)
            return len(found := self.read(role)) >= count and found

        return wait_until(arrived, f"{count} {role}")

    def start(self, **options):
        worker = ThreadWorker(self.settings(**{"target": "y"} | STEADY | options))
        self._workers.append(worker)
        return worker

    def drain(self, **options):
        """Run a worker to the ends of the topics."""
        worker = self.start(stop_at_end=True, **options)
        worker.join()
        return worker

    def spawn(self, fault=None, constants=None, **options):
        flags = self.flags(**{"target": "y", "session_timeout": "3s"} | STEADY | options)
        log = self.folder / f"{self.name}-{len(self._workers)}.log"
        worker = ProcessWorker({"fault": fault, "set": constants or {}}, ["run", *flags], log)
        self._workers.append(worker)
        return worker

    def loop(self, shard=0):
        return read_pipeline(self.settings(shard=shard))

    def close(self):
        for worker in self._workers:
            worker.kill()
            if isinstance(worker, ProcessWorker):
                worker.wait()
                print(worker.output[-4_000:])
        # Hundreds of idle partitions would slow the broker's restart.
        known = self.admin.list_topics(timeout=60).topics
        if ours := [topic for topic in known if topic.startswith(self.name)]:
            for deletion in self.admin.delete_topics(ours).values():
                deletion.exception()
