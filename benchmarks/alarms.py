"""The auto detectors: false alarms, delay, explanations, the survey's streams, and speed.

python -m benchmarks.alarms [--data FOLDER] [--parts budget errors features survey speed]
"""

import argparse
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import polars as pl
from river import drift
from sklearn.metrics import roc_auc_score

from benchmarks import alarm_streams as streams
from benchmarks.alarm_streams import STABLE_ROWS
from benchmarks.best_cusum import best_delay
from benchmarks.chunks import chunk_starts, mixes_concepts
from driftline.core.options import Options
from driftline.detectors import create
from driftline.evaluation.detect import detect
from driftline.evaluation.streams import SURVEY_KINDS, survey_stream

BUDGETS = (1_000, 10_000, 100_000)
OTHER_ERROR_CHANGES = ((0.005, 0.03), (0.05, 0.1), (0.05, 0.25), (0.2, 0.3), (0.2, 0.5), (0.4, 0.5))
SHUFFLED = ("elec", "weather", "gmsc", "bank_marketing", "nyc_flights", "covertype", "kddcup99")
STREAM_ROWS = 100_000
CHUNK = 150


def table(heading: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    heading = list(heading)
    print(f"\n| {' | '.join(heading)} |\n{'|---' * len(heading)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def spent(name: str, draw: Callable, rng: np.random.Generator, most_runs: int) -> list[str]:
    """Per budget, false alarms raised over those allowed. Each stream meets a new detector."""
    runs = np.minimum([2, 10, 100], most_runs)
    alarms = np.zeros(len(BUDGETS))
    for run in range(runs[-1]):
        values = draw(rng, STREAM_ROWS)
        for place in np.flatnonzero(run < runs):
            detector = create(name, false_alarm_every=BUDGETS[place])
            alarms[place] += np.count_nonzero(detector.update_many(values) == 2)
    allowed = runs * STREAM_ROWS / np.array(BUDGETS)
    return [
        f"{count / most:.2f} ({count:.0f})" for count, most in zip(alarms, allowed, strict=True)
    ]


def shuffled(path: Path) -> Callable:
    """Rows drawn at random from a real stream, with categories as plain codes."""
    frame = pl.read_parquet(path).drop("target", "time", strict=False)
    x = frame.with_columns(pl.col(pl.String).rank("dense")).cast(pl.Float64).to_numpy()
    return lambda rng, rows: x[rng.integers(len(x), size=rows)]


def budget(rng: np.random.Generator, data: Path | None) -> None:
    heading = [f"{rows:,}" for rows in BUDGETS]
    errors = streams.STABLE_ERRORS.items()
    table(["Errors", *heading], ([name, *spent("auto_errors", f, rng, 100)] for name, f in errors))
    features = dict(streams.STABLE_FEATURES)
    if data:
        features |= {f"{name}, shuffled": shuffled(data / f"{name}.parquet") for name in SHUFFLED}
    runs = {name: int(np.clip(300 // f(rng, 2).shape[1], 2, 20)) for name, f in features.items()}
    rows = ([name, *spent("auto_features", f, rng, runs[name])] for name, f in features.items())
    table(["Features", *heading], rows)


def errors(rng: np.random.Generator, data: Path | None) -> None:
    for changes in (streams.ERROR_CHANGES, OTHER_ERROR_CHANGES):
        rows, ratios = [], []
        for rates in changes:
            delays = []
            while len(delays) < 2_000:
                signals = create("auto_errors").update_many(
                    streams.changed_errors(rng, rates, 2_500)
                )
                first = np.append(np.flatnonzero(signals == 2), len(signals))[0]
                delays += [first + 1 - STABLE_ROWS] if first >= STABLE_ROWS else []
            best = best_delay(*rates, 100_000)
            ratios.append(np.mean(delays) / best)
            change = "{:.1%} → {:.0%}".format(*rates).replace(".0%", "%")
            rows.append([change, f"{best:.0f}", f"{np.mean(delays):.0f}", f"{ratios[-1]:.2f}"])
        rows.append(["Geometric mean", "", "", f"{np.exp(np.log(ratios).mean()):.2f}"])
        table(["Error rate", "CUSUM", "`auto_errors`", "Ratio"], rows)


def features(rng: np.random.Generator, data: Path | None) -> None:
    rows = []
    for change in streams.FEATURE_CHANGES:
        results = []
        while len(results) < 200:
            x, moved = streams.changed_rows(rng, change, 4_000 if change == "ramp" else 600)
            detector = create("auto_features")
            first = detect([x], detector, Options()).drifts[0]
            if first.row >= STABLE_ROWS:
                named = {int(name[1:]) for name in first.features[: len(moved)]}
                blamed = set(detector.alarms[0].columns[: len(moved)])
                delay, miss = first.row + 1 - STABLE_ROWS, abs(first.since - STABLE_ROWS)
                results.append((delay, miss, blamed == moved, named == moved))
        medians, shares = np.median(results, axis=0)[:2], np.mean(results, axis=0)[2:]
        rows.append([change, *(f"{m:,.0f}" for m in medians), *(f"{s:.1%}" for s in shares)])
    heading = "Median delay", "Median miss of `since`", "Ranked first at the alarm", "In `detect`"
    table(["Change", *heading], rows)


def survey(rng: np.random.Generator, data: Path | None) -> None:
    detector, rows = create("auto_features"), []
    for kind in SURVEY_KINDS:
        truth, in_stream, alone = [], [], []
        for seed in range(500):
            x, _, changes = survey_stream(kind, seed=seed)
            starts, scores = chunk_starts(len(x), CHUNK), detector.row_scores(x)
            truth.extend(mixes_concepts(starts, CHUNK, changes))
            in_stream += [-scores[start : start + CHUNK].min() for start in starts]
            alone += [-detector.row_scores(x[start : start + CHUNK]).min() for start in starts]
        rows.append([kind, *(f"{roc_auc_score(truth, s):.2f}" for s in (in_stream, alone))])
    table(["Stream", "Scores from the whole stream", "Each chunk alone"], rows)


def speed(rng: np.random.Generator, data: Path | None) -> None:
    def rate(rows: int, work: Callable[[], object]) -> float:
        """Rows per second of CPU time: the best of three."""
        times = []
        for _ in range(3):
            start = time.process_time()
            work()
            times.append(time.process_time() - start)
        return rows / min(times)

    def in_batches(x: np.ndarray, size: int) -> None:
        detector = create("auto_features")
        for start in range(0, len(x), size):
            detector.update_many(x[start : start + size])

    def one_by_one(x: np.ndarray) -> None:
        update = create("auto_features").update
        for row in x:
            update(row)

    def with_river(x: list[list[float]]) -> None:
        detectors = [drift.ADWIN() for _ in x[0]]
        for row in x:
            for detector, value in zip(detectors, row, strict=True):
                detector.update(value)

    def measured(width: int) -> list[str]:
        x = rng.normal(size=(30_000, width))
        lists = x[: 400_000 // width].tolist()
        theirs = rate(len(lists), lambda: with_river(lists))
        works = lambda: in_batches(x, len(x)), lambda: in_batches(x, 128), lambda: one_by_one(x)
        ours = [rate(len(x), work) for work in works]
        cells = [f"{value:,.0f} ({value / theirs:.1f}x)" for value in ours]
        return [str(width), f"{theirs:,.0f}", *cells, f"{1e9 / ours[0] / width:.0f}"]

    heading = "river's ADWIN", "One batch", "128 rows a call", "One row a call", "ns per cell"
    table(["Features", *heading], map(measured, (8, 20, 100, 500)))


def main() -> None:
    parts = {part.__name__: part for part in (budget, errors, features, survey, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="adds shuffled real streams")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](np.random.default_rng(2024), arguments.data)


if __name__ == "__main__":
    main()
