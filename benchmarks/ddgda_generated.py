"""`ddgda` between `rolling` and an oracle: python -m benchmarks.ddgda_generated

The oracle is told the next concept. The last 38% of the rows are scored.
"""

import argparse

import numpy as np

import driftline
from benchmarks.ddgda_streams import Oracle, stock_panel
from driftline.evaluation.periodic_streams import PeriodicStream, cyclic_stream

UNSCORED = 0.62
WINDOW = 24  # periods
ROWS, PANEL_ROWS = 250, 2_000  # per period


def cases(seed: int) -> dict[str, tuple[PeriodicStream, dict]]:
    random_order = tuple(np.random.default_rng(seed).integers(4, size=60).tolist())
    changing = (0, 1, 2, 3) * 7 + (0, 1, 2) * 11

    def cyclic(**settings) -> PeriodicStream:
        return cyclic_stream(60, ROWS, seed=seed, **settings)

    return {
        "cycle of 4": (cyclic(), {}),
        "cycle of 4, classes": (cyclic(classify=True), {}),
        "cycle of 4, nonlinear": (cyclic(bent=True), {}),
        "cycle of 4, labels a period late": (cyclic(), {"label_delay": ROWS}),
        "uneven cycle of 7": (cyclic(cycle=(0, 0, 1, 2, 2, 3, 1)), {}),
        "cycle of 4, then of 3": (cyclic(cycle=changing), {}),
        "stock panel": (stock_panel(seed=seed), {"time": "time", "columns": {"stock": "ignore"}}),
        "random order": (cyclic(cycle=random_order), {}),
        "no drift": (cyclic(cycle=(0,)), {}),
    }


def score(stream: PeriodicStream, **options) -> float:
    """IC for a panel, else MAE or the error rate."""
    first = int(UNSCORED * len(stream.concepts))
    metrics = driftline.backtest(stream.columns, "target", score_from=first, **options).metrics
    return metrics.get("ic") or metrics.get("mae") or 1 - metrics["accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["linear", "lightgbm"])
    parser.add_argument("--detector", default="auto")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    for model in arguments.models:
        for name, (stream, options) in cases(arguments.seed).items():
            rows = PANEL_ROWS if "time" in options else ROWS
            spans = {"period": rows, "window": WINDOW * rows}
            options |= {"model": model}
            rolling, ddgda = (
                score(stream, policy=policy, detector=arguments.detector, **spans, **options)
                for policy in ("rolling", "ddgda")
            )
            knowing = Oracle(concepts=tuple(stream.concepts[::rows].tolist()), **spans)
            oracle = score(stream, policy=knowing, detector="inactive", check_rows=0, **options)
            scores = f"rolling {rolling:.4f}, ddgda {ddgda:.4f}, oracle {oracle:.4f}"
            has_gap = abs(oracle / rolling - 1) > 0.02
            closed = f", gap closed {(ddgda - rolling) / (oracle - rolling):.0%}" if has_gap else ""
            print(f"{model}, {name}: {scores}{closed}", flush=True)


if __name__ == "__main__":
    main()
