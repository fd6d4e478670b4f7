"""Pipelines and worker processes for the Kafka benchmarks."""

import json
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchmarks import kafka_traffic as traffic
from infra.broker import temporary_broker

DRIFTLINE = [sys.executable, "-c", "from driftline.adapters.cli import main; main()"]
CLIENTS = ("kafka-python", "confluent-kafka")


class Rig:
    def __init__(self, bootstrap: str, resources: ExitStack) -> None:
        self.bootstrap, self._resources = bootstrap, resources
        self.folder = Path(resources.enter_context(tempfile.TemporaryDirectory()))
        self._logs: dict[subprocess.Popen, Path] = {}

    def new_pipeline(self, *flags: str) -> str:
        name = f"bench-{uuid.uuid4().hex[:8]}"
        subprocess.run(self.command("topics", name, *flags), check=True, stdout=subprocess.DEVNULL)
        return name

    def command(self, action: str, name: str, *flags: str) -> list[str]:
        return [*DRIFTLINE, action, f"--bootstrap={self.bootstrap}", f"--name={name}", *flags]

    def fill(self, name: str, events: int, drift_every: int = 50_000) -> None:
        messages = traffic.interleaved(name, traffic.stream(events, drift_every), delay=100)
        traffic.produce(traffic.producer(self.bootstrap), messages)

    def start_worker(self, name: str, *flags: str) -> subprocess.Popen:
        log = self.folder / f"worker-{len(self._logs)}.log"
        with log.open("wb") as file:
            command = self.command("run", name, f"--target={traffic.TARGET}", *flags)
            worker = subprocess.Popen(command, stderr=file)
        self._resources.callback(worker.wait)
        self._resources.callback(worker.kill)
        self._logs[worker] = log
        return worker

    def logged(self, worker: subprocess.Popen, message: str) -> list[dict[str, Any]]:
        text = self._logs[worker].read_text()
        if worker.poll() is not None:
            raise RuntimeError(f"a worker exited with {worker.returncode}:\n{text[-3_000:]}")
        return [json.loads(line) for line in text.split("\n")[:-1] if message in line]

    def wait_until_serving(self, worker: subprocess.Popen) -> dict[str, Any]:
        return wait_until(lambda: self.logged(worker, "serving the shard"))[0]

    def count(self, topic: str) -> int:
        return sum(1 for _ in traffic.read_to_end(self.bootstrap, topic))


@contextmanager
def open_rig(bootstrap: str | None) -> Iterator[Rig]:
    """On a broker of its own, unless one is given."""
    with ExitStack() as resources:
        yield Rig(bootstrap or resources.enter_context(temporary_broker()).address, resources)


def wait_until(condition: Callable[[], Any], seconds: float = 600, every: float = 0.05) -> Any:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("the pipeline has made no progress")
        time.sleep(every)
    return result
