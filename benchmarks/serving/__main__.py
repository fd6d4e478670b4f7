"""python -m benchmarks.serving [--seconds N] [--rounds N] [OPTIONS OF SERVE]; needs wrk."""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.serving.processes import Running, running, serve_command
from benchmarks.serving.traffic import TRAINING_ROWS, Load, events, send, write_bodies

CONNECTIONS = (1, 16)
PEER_STYLES = ("plain", "typed", "bare")
_runs = itertools.count()


def train(server: Running) -> None:
    rows = events(TRAINING_ROWS, seed=0)
    for start in range(0, len(rows), 500):
        server.http.post("/predict", json=rows[start : start + 500]).raise_for_status()
        server.wait_for_fits()


def rates(server: Running, bodies: Path, connections: int, seconds: int) -> tuple[float, float]:
    """Requests a second, and per second of the server's CPU time."""
    before = server.cpu_seconds()
    load = send(server.url, bodies, connections, seconds, next(_runs))
    return load.requests / load.seconds, load.requests / (server.cpu_seconds() - before)


def compare(ours: Running, peer: Running, folder: Path, seconds: int, rounds: int) -> None:
    """Requests a second, our ratio to each peer, and in brackets the ratio per CPU-second."""
    print(f"| Rows a request | Connections | driftline | {' | '.join(PEER_STYLES)} |")
    print("|--:" * (3 + len(PEER_STYLES)) + "|")
    servers = [ours, *(peer._replace(url=f"{peer.url}/{style}") for style in PEER_STYLES)]
    for batch, connections in itertools.product((1, 100), CONNECTIONS):
        bodies = write_bodies(folder / "bodies", batch, labelled=False)
        figures = [
            [rates(each, bodies, connections, seconds) for each in servers] for _ in range(rounds)
        ]
        (wall, cpu), *others = np.median(figures, axis=0)
        cells = [f"{wall:,.0f}"] + [
            f"{theirs:,.0f}: {wall / theirs:.1f}x ({cpu / their_cpu:.1f}x)"
            for theirs, their_cpu in others
        ]
        print(f"| {batch} | {connections} | {' | '.join(cells)} |", flush=True)


def latency(
    server: Running, bodies: Path, connections: int, seconds: int, refit: bool
) -> tuple[Load, float]:
    """The load, and the share of the time for which a fit was under way."""
    fitting = []
    with ThreadPoolExecutor(1) as pool:
        load = pool.submit(send, server.url, bodies, connections, seconds, next(_runs))
        while not load.done():
            fitting.append(server.http.get("/status").json()["fitting"])
            if refit and not fitting[-1]:
                server.http.post("/models/retrain").raise_for_status()
            time.sleep(0.1)
    server.wait_for_fits()
    return load.result(), statistics.mean(fitting)


def during_fits(server: Running, folder: Path, seconds: int, rounds: int) -> None:
    print("| Connections | p99 idle, ms | p99 with fits, ms | Ratio | Time fitting |")
    print("|--:|--:|--:|--:|--:|")
    bodies = write_bodies(folder / "bodies", 1, labelled=False)
    for connections in CONNECTIONS:
        figures = []
        for _ in range(rounds):
            quiet, _ = latency(server, bodies, connections, seconds, refit=False)
            loaded, share = latency(server, bodies, connections, seconds, refit=True)
            figures.append((quiet.p99_ms, loaded.p99_ms, share))
        idle, busy, share = map(statistics.median, zip(*figures, strict=True))
        print(
            f"| {connections} | {idle:.2f} | {busy:.2f} | {busy / idle:.1f}x | {share:.0%} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=3, help="of each run of wrk")
    parser.add_argument("--rounds", type=int, default=3, help="the median is shown")
    parser.add_argument("--only", choices=["latency", "rates"])
    arguments, options = parser.parse_known_args()
    length = arguments.seconds, arguments.rounds
    with (
        tempfile.TemporaryDirectory() as folder,
        running(serve_command("--state", f"{folder}/state", *options)) as ours,
    ):
        train(ours)
        if arguments.only != "rates":
            during_fits(ours, Path(folder), *length)
        if arguments.only != "latency":
            with running([sys.executable, "-m", "benchmarks.serving.peer"]) as peer:
                print()
                compare(ours, peer, Path(folder), *length)


if __name__ == "__main__":
    main()
