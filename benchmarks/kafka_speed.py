"""Throughput beside two peers, latency, and the time to restore, all on one real broker.

python -m benchmarks.kafka_speed [throughput] [latency] [restore]
"""

import argparse
import json
import resource
import subprocess
import sys
import time
import urllib.request
import venv
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path
from prometheus_client.parser import text_string_to_metric_families

import driftline
from benchmarks import kafka_traffic as traffic
from benchmarks.kafka_rig import CLIENTS, Rig, open_rig, wait_until

PEERS = Path(__file__).with_name("kafka_peers.py")
QUIX = ["quixstreams==3.28.*", "river==0.28.*"]
FEW_EVENTS = 1_000  # a run of this size measures start-up
RATE = 2_000


def throughput(rig: Rig, arguments: argparse.Namespace) -> None:
    """Events, each with its label, per CPU-second of the worker and its child."""
    pythons = {"hand-written": sys.executable, "quix": _quix_python()}

    def cpu_seconds(worker: str, events: int) -> float:
        name = rig.new_pipeline()
        rig.fill(name, events)
        if worker in pythons:
            command = [pythons[worker], str(PEERS), worker, rig.bootstrap, name, str(events)]
        else:
            flags = "--target=y", "--model=hoeffding", f"--client={worker}", "--stop-at-end"
            command = rig.command("run", name, *flags, "--log-level=error")
        before = _children_cpu()
        subprocess.run(command, check=True)
        seconds = _children_cpu() - before
        if (found := rig.count(f"{name}.predictions")) != events:
            raise RuntimeError(f"{worker} made {found:,} predictions for {events:,} events")
        return seconds

    cpu_seconds(CLIENTS[1], 60_000)  # fills the kernel cache, through a drift
    print(f"{'worker':<16} {'start-up s':>10} {'events/CPU-s':>13} {'with start-up':>14}")
    for worker in arguments.workers:
        start_up, whole = cpu_seconds(worker, FEW_EVENTS), cpu_seconds(worker, arguments.events)
        steady = (arguments.events - FEW_EVENTS) / (whole - start_up)
        print(f"{worker:<16} {start_up:>10.1f} {steady:>13,.0f} {arguments.events / whole:>14,.0f}")


def latency(rig: Rig, arguments: argparse.Namespace) -> None:
    """From produce to a read_committed consumer, with every setting at its default."""
    events = RATE * arguments.seconds
    for client in (worker for worker in arguments.workers if worker in CLIENTS):
        name = rig.new_pipeline()
        worker = rig.start_worker(name, f"--client={client}", "--port=0")
        rig.wait_until_serving(worker)
        with ThreadPoolExecutor(1) as pool:
            arrivals = pool.submit(_arrival_times, rig, name, events)
            sent = _send_steadily(rig, name, events)
            milliseconds = 1_000 * (arrivals.result() - sent)
        fits, fit_seconds = _fit_times(rig.logged(worker, "starting")[0]["url"])
        in_fit = np.zeros(events, bool)
        for fit in rig.logged(worker, '"type":"fit"'):  # logged as it ends
            in_fit[max(fit["row"] - int(RATE * fit_seconds / fits), 0) : fit["row"] + 1] = True
        worker.terminate()
        worker.wait()
        p50, p99, worst = np.percentile(milliseconds, [50, 99, 100])
        print(
            f"{client}: p50 {p50:.0f} ms, p99 {p99:.0f} ms, worst {worst:.0f} ms; during "
            f"{fits:.0f} fits ({fit_seconds:.1f} s in all) p99 "
            f"{np.percentile(milliseconds[in_fit], 99):.0f} ms"
        )


def restore(rig: Rig, arguments: argparse.Namespace) -> None:
    """After kill -9: a 100 MB snapshot of waiting rows, and a journal of 100,000 events on top."""
    loop = driftline.Stealthy("hoeffding", target=traffic.TARGET)
    values = np.random.default_rng(0).normal(size=(len(traffic.FEATURES), 700_000))
    loop.predict(dict(zip(traffic.FEATURES, values, strict=True)), ids=np.arange(-700_000, 0))
    loop.save(warm := rig.folder / "warm")
    for client in (worker for worker in arguments.workers if worker in CLIENTS):
        name = rig.new_pipeline()
        rig.fill(name, 100_000)
        flags = f"--client={client}", "--session-timeout=3s", "--model=hoeffding"
        first = rig.start_worker(name, *flags, f"--warm-start={warm}")
        wait_until(lambda name=name: rig.count(f"{name}.predictions") == 100_000, every=1)
        first.kill()
        started = time.monotonic()
        second = rig.start_worker(name, *flags)
        seconds = rig.wait_until_serving(second)["seconds"]
        print(
            f"{client}: {warm.stat().st_size / 1e6:.0f} MB restored in {seconds:.1f} s; "
            f"{time.monotonic() - started:.1f} s from the kill, with a new process"
        )
        second.kill()


def _quix_python() -> str:
    """Quix Streams pins its own confluent-kafka, so it gets an environment of its own."""
    folder = user_cache_path("driftline") / "quix"
    if not folder.exists():
        venv.create(folder, with_pip=True)
    python = str(folder / "bin" / "python")
    install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *QUIX]
    subprocess.run(install, check=True)
    return python


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _send_steadily(rig: Rig, name: str, events: int) -> np.ndarray:
    """Returns when each event was due, so a late sender cannot hide a delay."""
    messages = iter(list(traffic.interleaved(name, traffic.stream(events, 20_000), delay=100)))
    sender, step = traffic.producer(rig.bootstrap), 20
    traffic.produce(sender, [traffic.Sent(f"{name}.dead-letters", None, b"{}")])  # connects
    for topic in ("events", "labels"):
        sender.list_topics(f"{name}.{topic}")
    due, sent = time.monotonic(), []
    while part := list(islice(messages, step)):
        time.sleep(max(due - time.monotonic(), 0))
        for topic, key, value, _ in part:
            sender.produce(topic, value, key)
        sender.poll(0)
        count = sum(message.topic.endswith(".events") for message in part)
        sent += [due] * count
        due += count / RATE
    sender.flush()
    return np.array(sent)


def _arrival_times(rig: Rig, name: str, events: int) -> np.ndarray:
    reader, times = traffic.consumer(rig.bootstrap, f"{name}.predictions"), np.zeros(events)
    while not times[-1]:
        messages = wait_until(lambda: reader.consume(10_000, 0), every=0.002)
        times[[json.loads(message.key()) for message in messages]] = time.monotonic()
    reader.close()
    return times


def _fit_times(url: str) -> tuple[float, float]:
    with urllib.request.urlopen(f"{url}/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
    found = {sample.name: sample.value for family in families for sample in family.samples}
    return found["driftline_fit_seconds_count"], found["driftline_fit_seconds_sum"]


def main() -> None:
    parts = {part.__name__: part for part in (throughput, latency, restore)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--workers", nargs="+", default=["hand-written", "quix", *CLIENTS])
    parser.add_argument("--events", type=int, default=300_000, help="for throughput")
    parser.add_argument("--seconds", type=int, default=60, help="for latency")
    parser.add_argument("--bootstrap", help="a running broker, instead of one of its own")
    arguments = parser.parse_args()
    with open_rig(arguments.bootstrap) as rig:
        for name in arguments.parts:
            print(f"\n{name}: {parts[name].__doc__}")
            parts[name](rig, arguments)


if __name__ == "__main__":
    main()
