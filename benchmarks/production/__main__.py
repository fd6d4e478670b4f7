"""The tables of docs/production.md: python -m benchmarks.production DATA"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from statistics import geometric_mean
from typing import Any, get_args

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

import driftline
from benchmarks.accuracy.__main__ import head, show
from benchmarks.production import boosters, generated, peers
from benchmarks.production.peers import Recipe
from benchmarks.serving.processes import running, serve_command
from driftline.models.blend.model import Part

PUBLIC = {
    "card_fraud": Recipe("7d", "customer_id terminal_id", "1d 7d 30d", "amount"),
    "store_sales": Recipe(
        "6d", "Store+Dept Store Dept", "7d 28d 91d 364d", "", "7d 14d 357d 364d 371d", True
    ),
    "nyc_flights": Recipe("6h", "carrier+flight tailnum origin dest carrier", "2h 1d 7d 60d"),
}
GENERATED = {
    "demand": Recipe("2d", "shop+item shop item", "7d 28d 91d 364d", "", "2d 7d 14d 364d", True),
    "ratings": Recipe("1d", "product user user+genre", "7d 400d 60d", regress=True),
    "stations": Recipe("6h", "station", "3h 1d 7d", "pressure", "7h 24h 48h", True),
    "bookings": Recipe("14d", "guest agent hotel", "7d 60d 364d", "price"),
}
RECIPES = PUBLIC | GENERATED
VOWPAL_RATES = (0.02, 0.15, 1.0)  # it gets the best, in hindsight
SIMPLE_MODELS = ("hoeffding", "linear", "lightgbm")


def ours(frame: pd.DataFrame, recipe: Recipe, **options: Any) -> np.ndarray:
    task: Any = "regress" if recipe.regress else "classify"
    result = driftline.backtest(frame, "target", label_delay=recipe.delay, task=task, **options)
    column = result.stealthy.classes.index(1) if task == "classify" else 0
    answers = [piece.predictions.served.widened(column + 1).answer for piece in result.pieces]
    return np.concatenate([answer[:, column] for answer in answers])


def measured(
    model: Callable[[pd.DataFrame, Recipe], np.ndarray], frame: pd.DataFrame, recipe: Recipe
) -> tuple[float, float]:
    """The mean absolute error or the log loss over the second half, and the CPU seconds."""
    started = time.process_time()
    answers = model(frame, recipe)[len(frame) // 2 :]
    seconds, y = time.process_time() - started, frame["target"].to_numpy()[len(frame) // 2 :]
    if recipe.regress:
        return float(np.abs(answers - y).mean()), seconds
    return float(-np.log(np.where(y, answers, 1 - answers).clip(1e-7)).mean()), seconds


class Benchmark:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.folder, self.names, self.rows = arguments.data, arguments.streams, arguments.rows
        self.seed = arguments.seed

    def streams(self) -> Iterator[tuple[str, pd.DataFrame, Recipe]]:
        for name in self.names:
            if name in GENERATED:
                frame = getattr(generated, name)(np.random.default_rng(self.seed))
            else:
                frame = pd.read_parquet(self.folder / f"{name}.parquet")
            yield name, frame[: self.rows], RECIPES[name]

    def losses(self) -> None:
        ours(generated.bookings(np.random.default_rng(0), 20_000), GENERATED["bookings"])  # kernels
        ours(generated.demand(np.random.default_rng(0), 3, 3), GENERATED["demand"])
        head("Loss and CPU seconds", "Stream", "auto", "Hand-built", "Ratio", "CPU", "Its", "Ratio")
        ratios = []
        for name, frame, recipe in self.streams():
            (loss, cpu), (its, its_cpu) = (
                measured(m, frame, recipe) for m in (ours, peers.hand_built)
            )
            ratios.append(loss / its)
            show(
                name,
                loss,
                its,
                f"{loss / its:.3f}",
                f"{cpu:.0f}",
                f"{its_cpu:.0f}",
                f"{cpu / its_cpu:.2f}",
            )
        print(f"\nRatio of the losses: geometric mean {geometric_mean(ratios):.3f}")

    def others(self) -> None:
        head("Other peers", "Stream", "Peer", "Loss", "CPU seconds")
        for name, frame, recipe in self.streams():
            tries = (partial(peers.vowpal_wabbit, rate=rate) for rate in VOWPAL_RATES)
            loss, cpu = min(measured(peer, frame, recipe) for peer in tries)
            show(name, "Vowpal Wabbit", loss, f"{cpu:.0f}")
            if name == "store_sales":
                loss, cpu = measured(peers.mlforecast, frame, recipe)
                show(name, "mlforecast", loss, f"{cpu:.0f}")

    def boosters(self) -> None:
        head("One fit", "Stream", "Our loss", "CPU seconds", "LightGBM's loss", "CPU seconds")
        for name, frame, recipe in self.streams():
            task: Any = "regress" if recipe.regress else "classify"
            options: Any = {"detector": "inactive", "background_fits": True}
            stealthy = driftline.Stealthy(target="target", task=task, **options)
            driftline.backtest(frame, label_delay=recipe.delay, stealthy=stealthy)
            show(name, *boosters.compared(stealthy))

    def runs(self) -> None:
        head("Labels in runs, 100 rows late", "Stream", "Seed", "auto", *SIMPLE_MODELS, "Ratio")
        for make in (generated.office, generated.runs):
            for seed in range(self.seed, self.seed + 6):
                frame = make(np.random.default_rng(seed))
                run = partial(driftline.backtest, frame, "target", label_delay=100)
                own, *simple = (run(model=m).errors[200:].mean() for m in ("auto", *SIMPLE_MODELS))
                show(make.__name__, str(seed), own, *simple, f"{own / min(simple):.2f}")

    def ablation(self) -> None:
        parts = get_args(Part)
        head("Rise in loss without a part", "Stream", *parts)
        for name, frame, recipe in self.streams():
            whole, *losses = (
                measured(partial(ours, model_settings={"without": part}), frame, recipe)[0]
                for part in (None, *parts)
            )
            show(name, *(f"{loss / whole - 1:+.1%}" for loss in losses))

    def stalls(self) -> None:
        """A server that has seen a million rows answers single ones, idle and while it refits."""
        frame, stealthy = pd.read_parquet(self.folder / "card_fraud.parquet"), driftline.Stealthy()
        stealthy.adjust(target="y", check_rows=0)
        known = frame[:1_000_000].rename(columns={"target": "y"})
        driftline.backtest(known, label_delay="7d", stealthy=stealthy, keep_predictions=False)
        later = frame[1_000_000:1_100_000].drop(columns="target").astype({"time": str})
        rows = iter(later.to_dict("records"))
        head("Milliseconds for one row over HTTP", "While", "Seconds", "Median", "p99", "Longest")
        with tempfile.TemporaryDirectory() as folder:
            stealthy.save(f"{folder}/start")
            flags = "--state", f"{folder}/state", "--warm-start", f"{folder}/start"
            with running(serve_command(*flags)) as server:
                for name in ("starting", "idle", "fitting"):
                    if name != "idle":
                        server.http.post("/models/retrain").raise_for_status()
                    times = []
                    while len(times) < 2_000 or server.http.get("/status").json()["fitting"]:
                        started = time.perf_counter()
                        server.http.post("/predict", json=next(rows)).raise_for_status()
                        times.append(time.perf_counter() - started)
                    show(name, sum(times), *(1_000 * np.quantile(times, [0.5, 0.99, 1])))

    def calls(self) -> None:
        head(
            "CPU µs to answer a row and learn its label", "Model", "Entities", "Singly", "In 1,000s"
        )
        frame = generated.bookings(np.random.default_rng(self.seed), 30_000)
        y, rows = frame.pop("target").tolist(), frame.astype({"time": str}).to_dict("records")
        for model, entities in product(("auto", "hoeffding"), ("auto", "none")):
            stealthy = driftline.Stealthy(model, entities=entities)
            stealthy.process(rows[:21_000], None, range(21_000), y[:21_000], range(1, 21_001))
            stealthy.pin()  # no fit is timed
            started = time.process_time()
            for row in range(21_000, 25_000):
                stealthy.label_one(stealthy.predict_one(rows[row]).id, y[row])
            singly = time.process_time() - started
            for first in range(25_000, 29_000, 1_000):
                part = slice(first, first + 1_000)
                stealthy.label(stealthy.predict(rows[part]).ids, y[part])
            batched = time.process_time() - started - singly
            show(model, entities, f"{singly / 4e-3:.0f}", f"{batched / 4e-3:.0f}")

    def scale(self) -> None:
        """Comes first, as the peak is that of the whole process."""
        columns = ("CPU µs per row", "Peak MB", "Keys", "Evicted", "Rows remembered")
        head("10 million rows, 2 million customers", "Rows", *columns)
        stealthy, started = driftline.Stealthy(target="target"), time.process_time()

        def pieces() -> Iterator[pd.DataFrame]:
            nonlocal started
            for done, piece in enumerate(_payments(np.random.default_rng(self.seed)), 1):
                yield piece
                if done % 20 == 0:
                    cost, started = time.process_time() - started, time.process_time()
                    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1_024 // 10**6
                    status = stealthy.status()
                    counts = peak, status.keys, status.evicted_keys, status.remembered_rows
                    show(f"{status.predictions:,}", f"{cost:.0f}", *(f"{n:,}" for n in counts))

        driftline.backtest(pieces(), label_delay="2d", stealthy=stealthy, keep_predictions=False)
        print(f"\nEntities: {', '.join(stealthy.status().entities)}")


def _payments(rng: np.random.Generator, customers: int = 2_000_000) -> Iterator[pd.DataFrame]:
    """200 days of 50,000 payments; half of them come from a twentieth of the customers."""
    risk, shop_risk = rng.normal(-4, 1.2, customers), rng.normal(0, 0.7, 5_000)
    for day in range(200):
        among = np.where(rng.random(50_000) < 0.5, customers // 20, customers)
        customer, shop = rng.integers(among), rng.integers(5_000, size=50_000)
        amount = rng.lognormal(3, 1, 50_000).round(2)
        odds = risk[customer] + shop_risk[shop] + 0.4 * np.log(amount / 20)
        yield pd.DataFrame(
            {
                "time": generated.times(day + np.sort(rng.random(50_000))),
                "customer": customer * 7_919 % 10**10,
                "shop": shop,
                "amount": amount,
                "target": (rng.random(50_000) < expit(odds)) * 1,
            }
        )


PARTS = ("scale", "losses", "others", "boosters", "stalls", "calls", "runs", "ablation")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of streams, as NAME.parquet")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--streams", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--rows", type=int, help="of each stream; all if not given")
    parser.add_argument("--seed", type=int, default=20, help="of the generated streams")
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments)
    with threadpool_limits(1):
        for part in PARTS:
            if part in arguments.only:
                getattr(benchmark, part)()


if __name__ == "__main__":
    main()
