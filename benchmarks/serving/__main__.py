"""python -m benchmarks.serving [--seconds N] [--rounds N]; needs wrk."""

import argparse
import contextlib
import itertools
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.serving.processes import Running, running, serve_command
from benchmarks.serving.traffic import TRAINING_ROWS, Load, events, send, write_bodies

CONNECTIONS = (1, 16)
PEER_STYLES = ("plain", "typed", "bare")
_runs = itertools.count()


@contextlib.contextmanager
def trained_server(state: Path, *options: str) -> Iterator[Running]:
    rows = events(TRAINING_ROWS, seed=0)
    with running(serve_command("--state", str(state), *options)) as server:
        for start in range(0, len(rows), 1_000):
            server.http.post("/predict", json=rows[start : start + 1_000]).raise_for_status()
            server.wait_for_fits()
        yield server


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
    """The load, and the share of its time for which a fit was running."""
    before = server.seconds_fitting()
    with ThreadPoolExecutor(1) as pool:
        load = pool.submit(send, server.url, bodies, connections, seconds, next(_runs))
        while not load.done():
            # Asked in the idle runs too, so that only the fits differ.
            if not server.http.get("/status").json()["fitting"] and refit:
                server.http.post("/models/retrain").raise_for_status()
            time.sleep(0.02)
    server.wait_for_fits()
    return load.result(), min((server.seconds_fitting() - before) / seconds, 1)


def during_fits(model: str, folder: Path, seconds: int, rounds: int) -> None:
    bodies = write_bodies(folder / "bodies", 1, labelled=False)
    with trained_server(folder / model, "--model", model) as server:
        for connections in CONNECTIONS:
            figures = []
            for _ in range(rounds):
                quiet, _ = latency(server, bodies, connections, seconds, refit=False)
                loaded, share = latency(server, bodies, connections, seconds, refit=True)
                figures.append((quiet.p99_ms, loaded.p99_ms, share))
            idle, busy, share = np.median(figures, axis=0)
            cells = f"{idle:.1f} | {busy:.1f} | {busy / idle:.1f}x | {share:.0%}"
            print(f"| `{model}` | {connections} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=3, help="of each run of wrk")
    parser.add_argument("--rounds", type=int, default=3, help="the median is shown")
    parser.add_argument("--only", choices=["latency", "rates"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, length = Path(name), (arguments.seconds, arguments.rounds)
        if arguments.only != "latency":
            with (
                trained_server(folder / "state") as ours,
                running([sys.executable, "-m", "benchmarks.serving.peer"]) as peer,
            ):
                compare(ours, peer, folder, *length)
        if arguments.only != "rates":
            print("\n| Model | Connections | p99 idle, ms | With fits | Ratio | Time fitting |")
            print("|---|--:|--:|--:|--:|--:|")
            for model in ("auto", "lightgbm"):
                during_fits(model, folder, *length)


if __name__ == "__main__":
    main()
