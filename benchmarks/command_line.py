"""Start-up time, and time and memory from 1 to 10 million rows, through the command line.

python -m benchmarks.command_line [--millions 1 10] [--formats csv parquet]
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

FAST_LOOP = ["--model", "hoeffding", "--detector", "adwin", "--policy", "since_drift"]
PIECE = 100_000


class Usage(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def measure(*arguments: object) -> Usage:
    command = [sys.executable, "-m", "driftline", *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        if process.returncode:
            log.seek(0)
            sys.exit(log.read())
    return Usage(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def write_stream(path: Path, rows: int) -> None:
    """A time, eight numbers, a category and a label whose rule turns every 500,000 rows."""
    import numpy as np
    import polars as pl

    rng, pieces = np.random.default_rng(0), []
    for start in range(0, rows, PIECE):
        size = min(PIECE, rows - start)
        x = rng.normal(size=(size, 8)).round(3)
        score = x[:, start // 500_000 % 7] + 0.5 * x[:, 7] + rng.normal(0, 0.5, size)
        pieces.append(
            pl.DataFrame(x).with_columns(
                time=np.datetime64("2026-01-01", "ms") + 1_000 * np.arange(start, start + size),
                shop=rng.choice(list("abcdefgh"), size),
                label=np.where(score > 0, "yes", "no"),
            )
        )
    writer = {".csv": "write_csv", ".parquet": "write_parquet", ".jsonl": "write_ndjson"}
    getattr(pl.concat(pieces), writer[path.suffix])(path)


def stream(folder: Path, suffix: str, rows: int) -> Path:
    # Written elsewhere, because a child's peak memory starts from its parent's.
    path = folder / f"stream.{suffix}"
    writer = multiprocessing.Process(target=write_stream, args=(path, rows))
    writer.start()
    writer.join()
    return path


def start_up(folder: Path) -> None:
    backtest = ["backtest", stream(folder, "csv", 1_000), "--target", "label"]
    print("| Command | Wall, s | CPU, s |\n|---|---|---|")
    for name, arguments in {"--help": ["--help"], "backtest, 1,000 rows": backtest}.items():
        runs = [measure(*arguments) for _ in range(4)][1:]  # the first may compile
        wall, cpu, _ = map(statistics.median, zip(*runs, strict=True))
        print(f"| {name} | {wall:.2f} | {cpu:.2f} |", flush=True)


def scaling(folder: Path, formats: list[str], millions: list[float]) -> None:
    report = folder / "report.html"
    options = ["--target", "label", "--label-delay", 100, *FAST_LOOP, "--report", report]
    options += ["--predictions", folder / "predictions.csv"]
    measure("backtest", stream(folder, "csv", 5_000), *options)  # compiles
    print("\n| Format | Rows | Wall, s | CPU, s | Peak memory, MB | Report, kB |")
    print("|---" * 6 + "|")
    for suffix in formats:
        for rows in (int(count * 1e6) for count in millions):
            usage = measure("backtest", stream(folder, suffix, rows), *options)
            figures = f"{usage.wall:.1f} | {usage.cpu:.1f} | {usage.megabytes:.0f}"
            size = report.stat().st_size // 1_000
            print(f"| {suffix} | {rows:,} | {figures} | {size} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", nargs="+", type=float, default=[1, 10])
    parser.add_argument("--formats", nargs="*", default=["csv", "parquet"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        start_up(Path(folder))
        if options.formats:
            scaling(Path(folder), options.formats, options.millions)


if __name__ == "__main__":
    main()
