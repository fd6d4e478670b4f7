"""python -m benchmarks.accuracy DATA [--only PART ...]; docs/benchmarks.md has the method."""

import argparse
import resource
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, get_args

import numpy as np
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from benchmarks.accuracy.drifts import GENERATED
from benchmarks.accuracy.peers import Scores, river_task
from benchmarks.accuracy.streams import CLASSES, DELAYS, NUMBERS, ROWS, Stream
from driftline import Stealthy, backtest
from driftline.models.blend.model import Part

RARE = ("ozone", "bank_marketing", "nyc_flights")
TIMED = ("elec", "weather", "insects_gradual", "covertype")


def show(*cells: Any) -> None:
    texts = (f"{cell:.4g}" if isinstance(cell, float) else str(cell or "") for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def head(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    show(*columns)
    print("|---" * len(columns) + "|")


def cpu_seconds(task: Callable[[], object]) -> float:
    started = time.process_time()
    task()
    return time.process_time() - started


class Benchmark:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.folder, self.rows, self.rounds = arguments.data, arguments.rows, arguments.rounds
        self.peers = Scores(arguments.cache, self.folder / "peer_scores.csv", arguments.skip)

    def streams(self, names: Iterable[str]) -> list[Stream]:
        return [Stream.load(self.folder, name, self.rows) for name in names]

    def errors(self) -> None:
        self._compare("Classes", self.streams(CLASSES), DELAYS)
        self._compare("Numbers", self.streams(NUMBERS), DELAYS)

    def generated(self) -> None:
        self._compare("Generated drifts", self.streams(GENERATED), [0])

    def more(self) -> None:
        self._compare("Two more streams", self.streams(["gas_sensor", "kddcup99"]), DELAYS)

    def rare(self) -> None:
        head("MCC, with metric=mcc", "Stream", "Delay", "auto", "Best peer", "Its MCC")
        for stream in self.streams(RARE):
            for delay in DELAYS:
                mcc, peer = max((s.mcc, p) for p, s in self.peers.of(stream, delay).items())
                show(stream.name, str(delay), stream.ours(delay, metric="mcc").mcc, peer, mcc)

    def steady(self) -> None:
        from lightgbm import LGBMClassifier

        stream = Stream.load(self.folder, "gmsc", None)
        result, x, y = stream.backtest(0), stream.features()[0].to_numpy(), stream.y
        ours = result.predictions_frame()["p_1"].to_numpy()
        head("No drift (gmsc): ROC-AUC", "Rows", "auto", "LightGBM on all earlier rows", "Fits")
        for start in range(25_000, len(y), 25_000):
            part = slice(start, start + 25_000)
            model = LGBMClassifier(n_jobs=1, verbose=-1).fit(x[:start], y[:start])
            areas = (
                roc_auc_score(y[part], p) for p in (ours[part], model.predict_proba(x[part])[:, 1])
            )
            fits = sum(part.start <= fit.row < part.stop for fit in result.fits)
            show(f"{part.start:,} to {part.stop:,}", *areas, str(fits))

    def speed(self) -> None:
        head("Rows per CPU second", "Stream", "auto", "river_arf10", "Ratio")
        ratios = []
        for stream in self.streams(TIMED):
            stream.backtest(0)  # loads the kernels
            rounds = [
                (cpu_seconds(partial(stream.backtest, 0)), cpu_seconds(river_task(stream, 0)))
                for _ in range(self.rounds)
            ]
            ours, river = len(stream.frame) / np.median(rounds, axis=0)
            ratios.append(ours / river)
            show(stream.name, f"{ours:,.0f}", f"{river:,.0f}", f"{ratios[-1]:.2f}")
        show("Geometric mean", "", "", f"{geometric_mean(ratios):.2f}")

    def long(self) -> None:
        """Comes first, as the peak is that of the whole process."""
        Stream.load(self.folder, "covertype").backtest(0)  # loads the kernels
        stream = Stream.load(self.folder, "covertype", 500_000)
        head("A long stream (covertype)", "Rows", "CPU µs per row", "Peak MB, with the data")
        loop = Stealthy(target="target", task="classify")
        for start in range(0, len(stream.frame), 50_000):
            piece = stream.frame.slice(start, 50_000)
            task = partial(backtest, piece, stealthy=loop, keep_predictions=False)
            cost = cpu_seconds(task) / len(piece) * 1e6
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1_024
            show(f"{start + 50_000:,}", f"{cost:.0f}", peak)

    def ablation(self) -> None:
        groups = {
            "Classes, delay 0": [(s, 0) for s in self.streams(CLASSES)],
            "Classes, delay 100": [(s, 100) for s in self.streams(CLASSES)],
            "Numbers": [(s, delay) for s in self.streams(NUMBERS) for delay in DELAYS],
            "Generated": [(s, 0) for s in self.streams(GENERATED)],
        }
        head("Rise in error without a part", "Part", *groups, "Most")
        whole = {(s.name, d): s.ours(d).error for cases in groups.values() for s, d in cases}
        for part in get_args(Part):
            rises, means = {}, []
            for cases in groups.values():
                for s, d in cases:
                    absent = part in (("change",) if s.classify else ("echo", "prototypes"))
                    error = None if absent else s.ours(d, model_settings={"without": part}).error
                    rises[s.name, d] = error / whole[s.name, d] if error else 1.0
                means.append(geometric_mean(rises[s.name, d] for s, d in cases))
            (name, delay), most = max(rises.items(), key=lambda item: item[1])
            show(part, *(f"{m - 1:+.1%}" for m in means), f"{most - 1:+.0%} ({name}, {delay})")

    def _compare(self, title: str, streams: list[Stream], delays: Sequence[int]) -> None:
        losses = ("Log loss", "LightGBM's")
        head(title, "Stream", "Delay", "auto", "Best peer", "Its error", "Ratio", *losses)
        ratios = []
        for stream in streams:
            for delay in delays:
                ours, peers = stream.ours(delay), self.peers.of(stream, delay)
                error, peer = min((score.error, peer) for peer, score in peers.items())
                rival = peers.get("lightgbm_rolling")
                ratios.append(ours.error / error)
                cells = (ours.error, peer, error, f"{ratios[-1]:.3f}", ours.log_loss)
                show(stream.name, str(delay), *cells, rival and rival.log_loss)
        print(f"\nRatio: geometric mean {geometric_mean(ratios):.3f}, highest {max(ratios):.3f}")


PARTS = ("long", "speed", "errors", "rare", "steady", "generated", "more", "ablation")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of streams, as NAME.parquet")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rows", type=int, default=ROWS, help="of each stream")
    parser.add_argument("--rounds", type=int, default=3, help="of each timing")
    parser.add_argument("--skip", nargs="+", default=[], help="peers not to run, by prefix: moa")
    parser.add_argument(
        "--cache", type=Path, default=Path(".cache/peers.csv"), help="peers' scores"
    )
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments)
    with threadpool_limits(1):
        for part in PARTS:
            if part in arguments.only:
                getattr(benchmark, part)()


if __name__ == "__main__":
    main()
