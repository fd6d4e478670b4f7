"""Detectors beside river, a dense permutation test and Frouros: python -m benchmarks.detector_speed

Each figure is the best CPU time of several alternating runs on one thread. Frouros pins older
libraries, so install it with `pip install --no-deps frouros tqdm`; without it, it is left out.
"""

import importlib.util
import resource
import time
from functools import partial

import numpy as np
from river import drift
from threadpoolctl import threadpool_limits

from driftline.detectors import create

PERMUTATIONS = 2_500
RIVALS = {  # our settings for river's defaults, and river's detector
    "ddm": ({}, drift.binary.DDM),
    "eddm": ({}, drift.binary.EDDM),
    "hddm": ({}, drift.binary.HDDMA),
    "page_hinkley": ({"direction": "both"}, drift.PageHinkley),
    "adwin": ({"delta": 0.002}, drift.ADWIN),
    "kswin": ({"window_size": 100, "stat_size": 30, "alpha": 0.005}, drift.KSWIN),
}


def cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)  # Frouros permutes in a subprocess
    return time.process_time() + children.ru_utime + children.ru_stime


def best_times(*jobs, rounds=5):
    best = [np.inf] * len(jobs)
    for _ in range(rounds):
        for place, job in enumerate(jobs):
            started = cpu_seconds()
            job()
            best[place] = min(best[place], cpu_seconds() - started)
    return np.array(best)


def one_by_one(make, values):
    update = make().update
    for value in values:
        update(value)


def at_once(make, values):
    make().update_many(values)


def against_river(rng):
    print("| Detector | river, ns | `update`, ns | Ratio | `update_many`, ns | Ratio |")
    print("|---|---|---|---|---|---|")
    cases = [(name, name, *rival) for name, rival in RIVALS.items()]
    larger = partial(drift.KSWIN, alpha=1e-4, window_size=300, stat_size=100)
    for label, name, settings, rival in [*cases, ("kswin, window 300", "kswin", {}, larger)]:
        count, ours = 3_000 if name == "kswin" else 100_000, partial(create, name, **settings)
        levels = np.repeat(rng.uniform(0.1, 0.4, 1 + count // 10_000), 10_000)[:count]
        is_binary = ours().watches == "errors"
        values = (rng.random(count) < levels) * 1.0 if is_binary else rng.normal(levels, 0.3)
        theirs, one, many = (1e9 / count) * best_times(
            partial(one_by_one, rival, values.tolist()),
            partial(one_by_one, ours, values.tolist()),
            partial(at_once, ours, values),
        )
        print(
            f"| {label} | {theirs:,.0f} | {one:,.0f} | {theirs / one:.1f} "
            f"| {many:,.0f} | {theirs / many:.0f} |"
        )


def dense_gram(x):
    norms = (x * x).sum(axis=1)
    return np.exp((2 * x @ x.T - norms - norms[:, None]) / x.shape[1])


def dense_mmd(x, rng):
    gram, half = dense_gram(x), len(x) // 2
    w = np.repeat([1 / half, -1 / half], half)
    shuffled = rng.permuted(np.tile(w, (PERMUTATIONS, 1)), axis=1)
    return np.mean(np.vecdot(shuffled @ gram, shuffled) >= w @ gram @ w)


def dense_dawidd(x, rng):
    centring = np.eye(len(x)) - 1 / len(x)
    gram = dense_gram(x).ravel()
    times = centring @ dense_gram(np.linspace(-1, 1, len(x))[:, None]) @ centring
    orders = rng.permuted(np.tile(np.arange(len(x)), (PERMUTATIONS, 1)), axis=1)
    shuffled = [gram @ times.take(order, 0).take(order, 1).ravel() for order in orders]
    return np.mean(shuffled >= gram @ times.ravel())


def frouros_ks(x):
    from frouros.detectors.data_drift import KSTest

    for reference, recent in zip(*np.split(x.T, 2, axis=1), strict=True):
        test = KSTest()
        test.fit(X=reference)
        test.compare(X=recent)


def frouros_mmd(x):
    from frouros.callbacks import PermutationTestDistanceBased
    from frouros.detectors.data_drift import MMD

    reference, recent = np.split(x, 2)
    test = MMD(callbacks=[PermutationTestDistanceBased(PERMUTATIONS, num_jobs=1)])
    test.fit(X=reference)
    test.compare(X=recent)


def repeated(job, x, times):
    for _ in range(times):
        job(x)


def on_chunks(rng):
    rivals = [
        ("mmd", "dense numpy", partial(dense_mmd, rng=rng)),
        ("dawidd", "dense numpy", partial(dense_dawidd, rng=rng)),
    ]
    if importlib.util.find_spec("frouros"):
        rivals += [("ks", "Frouros", frouros_ks), ("mmd", "Frouros", frouros_mmd)]
    print(
        "\n| Detector | Chunk | Rival | Rival, ms | Ours, ms | Ratio |\n|---|---|---|---|---|---|"
    )
    for rows, columns in ((150, 5), (400, 30)):
        x = rng.normal(size=(rows, columns))
        for name, label, rival in rivals:
            ours = partial(repeated, create(name).score, x, 5)
            theirs, own = best_times(partial(rival, x), ours, rounds=7 if rows < 200 else 2) * 1e3
            print(
                f"| {name} | {rows} x {columns} | {label} | {theirs:,.2f} | {own / 5:.2f} "
                f"| {5 * theirs / own:,.1f} |"
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        against_river(np.random.default_rng(0))
        on_chunks(np.random.default_rng(0))
