"""`hoeffding` and `arf` through `backtest`, beside river's tree and forest: error and speed.

python -m benchmarks.online_trees DATA
"""

import argparse
import math
import time
from pathlib import Path
from statistics import geometric_mean
from unittest import mock

from benchmarks.accuracy.peers import river_task
from benchmarks.accuracy.streams import ROWS, SCORE_FROM, Stream

STREAMS = ("elec", "weather", "insects_gradual", "covertype", "bike_sharing")
DETECTORS = ("inactive", "auto")
TREES = {"hoeffding": 1, "arf": 10}


def compare(stream: Stream, model: str, delay: int, repeats: int) -> float:
    """Print a line of the table from the best of some turns each, and return our speed-up."""
    errors, seconds = {}, dict.fromkeys([*DETECTORS, "river"], math.inf)
    for _ in range(repeats):
        task, started = river_task(stream, delay, TREES[model]), time.process_time()
        answers = task()
        seconds["river"] = min(seconds["river"], time.process_time() - started)
        errors["river"] = stream.score(answers).error
        for detector in DETECTORS:
            with mock.patch("time.perf_counter", time.process_time):  # so `seconds` is CPU time
                result = stream.backtest(delay, model=model, detector=detector)
            errors[detector] = result.errors[SCORE_FROM:].mean()
            seconds[detector] = min(seconds[detector], result.seconds)
    cells = [
        f"{errors[name]:.4g} | {len(stream.frame) / spent:,.0f}" for name, spent in seconds.items()
    ]
    gain = seconds["river"] / seconds["inactive"]
    print(f"| `{model}` | {stream.name} | {' | '.join(cells)} | {gain:.1f}x |", flush=True)
    return gain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--streams", nargs="+", default=STREAMS)
    parser.add_argument("--models", nargs="+", default=list(TREES), choices=list(TREES))
    parser.add_argument("--rows", type=int, default=ROWS)
    parser.add_argument("--delay", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    streams = [Stream.load(args.data, name, args.rows) for name in args.streams]
    sides = ("No detector", "Default detector", "river")
    print("| Model | Stream |", *(f"{side}: error | Rows/s |" for side in sides), "Speed-up |")
    print("|---" * 9 + "|")
    for model in args.models:
        chosen = [stream for stream in streams if stream.classify or model == "arf"]
        for stream in chosen:  # loads the kernels
            Stream(stream.name, stream.frame.head(3_000)).backtest(args.delay, model=model)
        gains = [compare(stream, model, args.delay, args.repeats) for stream in chosen]
        gains = [gain for gain, stream in zip(gains, chosen, strict=True) if stream.classify]
        if gains:
            print(f"| `{model}` | geometric mean, classes {'| ' * 7}{geometric_mean(gains):.1f}x |")


if __name__ == "__main__":
    main()
