"""Kills, freezes and replaces three workers under load, then checks that nothing was lost.

python -m benchmarks.kafka_soak [--events 1000000] [--faults 100]
"""

import argparse
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from itertools import islice

from benchmarks import kafka_traffic as traffic
from benchmarks.kafka_rig import CLIENTS, Rig, open_rig, wait_until
from driftline.adapters.kafka.replica import read_pipeline
from driftline.adapters.settings.kafka import Connection

WORKERS, SHARDS, SESSION_SECONDS = 3, 3, 3
FAULTS = ["kill -9"] * 6 + ["SIGTERM"] * 2 + ["freeze"] * 2


class Soak:
    def __init__(self, rig: Rig, events: int, seed: int) -> None:
        self._rig, self._events, self._random = rig, events, random.Random(seed)
        self._name = rig.new_pipeline(f"--shards={SHARDS}", f"--partitions={2 * SHARDS}")
        self._messages = traffic.interleaved(self._name, traffic.stream(events, 50_000, seed), 100)
        self._sender = traffic.producer(rig.bootstrap)
        self._reader = traffic.consumer(rig.bootstrap, f"{self._name}.predictions")
        self._seen = self._sent = 0
        self._workers = [self._start()]
        rig.wait_until_serving(self._workers[0])  # so that only one of them compiles the kernels
        self._workers += [self._start() for _ in range(WORKERS - 1)]

    def run(self, faults: int) -> Counter[str]:
        """Each fault strikes while a fresh share of the events is being worked on."""
        struck: Counter[str] = Counter()
        share = -(-2 * self._events // faults)
        for _ in range(faults):
            wait_until(lambda: self._progress() >= self._sent - share)  # about two shares behind
            messages = list(islice(self._messages, share))
            self._sent += sum(message.topic.endswith(".events") for message in messages)
            traffic.produce(self._sender, messages)
            time.sleep(self._random.uniform(0, 0.3))
            fault = self._random.choice(FAULTS)
            self._strike(fault)
            struck[fault] += 1
            print(f"\r{struck.total()} faults, {self._seen:,} predictions", end="", file=sys.stderr)
        print(file=sys.stderr)
        for worker in self._workers:
            self._stop(worker)
        if self._start("--stop-at-end").wait():
            raise RuntimeError("the last worker failed")
        return struck

    def check(self) -> dict[str, int]:
        """Counts of what has gone wrong."""
        bootstrap, name = self._rig.bootstrap, self._name
        ids = Counter(int(m.key()) for m in traffic.read_to_end(bootstrap, f"{name}.predictions"))
        loops = [
            read_pipeline(Connection(bootstrap=bootstrap, name=name, shard=shard))
            for shard in range(SHARDS)
        ]
        statuses = [loop.status() for loop in loops]
        drifts, swaps = sum(s.drifts for s in statuses), sum(s.retrains for s in statuses)
        print(f"{ids.total():,} predictions, {drifts} drifts, {swaps} model swaps")
        events_in_state = sum(loop.event_count for loop in loops)
        return {
            "missing predictions": sum(number not in ids for number in range(self._events)),
            "repeated predictions": ids.total() - len(ids),
            "labels not learned": self._events - sum(status.labels for status in statuses),
            "messages read twice": sum(s.repeated_rows + s.repeated_labels for s in statuses),
            "drift events lost or repeated": self._rig.count(f"{name}.drift") - events_in_state,
            "dead letters": self._rig.count(f"{name}.dead-letters"),
        }

    def _start(self, *flags: str) -> subprocess.Popen:
        chosen = f"--client={self._random.choice(CLIENTS)}", f"--session-timeout={SESSION_SECONDS}s"
        return self._rig.start_worker(self._name, "--model=hoeffding", *chosen, *flags)

    def _progress(self) -> int:
        for worker in self._workers:
            self._rig.logged(worker, "starting")  # raises if it has died by itself
        while messages := self._reader.consume(100_000, 0):
            self._seen += len(messages)
        return self._seen

    def _strike(self, fault: str) -> None:
        """The victim has served a shard, so that the fault has something to break."""
        serving = wait_until(
            lambda: [w for w in self._workers if self._rig.logged(w, "serving the shard")]
        )
        victim = self._random.choice(serving)
        if fault == "freeze":
            victim.send_signal(signal.SIGSTOP)
            time.sleep(SESSION_SECONDS + self._random.uniform(0.5, 2))
            victim.send_signal(signal.SIGCONT)
            return
        if fault == "SIGTERM":
            self._stop(victim)
        else:
            victim.kill()
            victim.wait()
        self._workers[self._workers.index(victim)] = self._start()

    def _stop(self, worker: subprocess.Popen) -> None:
        wait_until(lambda: self._rig.logged(worker, "starting"))
        worker.terminate()
        if worker.wait(120):
            self._rig.logged(worker, "")  # raises, with its log


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--bootstrap", help="a running broker, instead of one of its own")
    arguments = parser.parse_args()
    with open_rig(arguments.bootstrap) as rig:
        started, soak = time.monotonic(), Soak(rig, arguments.events, arguments.seed)
        struck = soak.run(arguments.faults)
        print(f"{dict(struck)} in {time.monotonic() - started:.0f} s")
        problems = soak.check()
    for problem, count in problems.items():
        print(f"{problem}: {count}")
    sys.exit(any(problems.values()))


if __name__ == "__main__":
    main()
