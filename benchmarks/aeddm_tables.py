"""AEDDM's tables 7 and 8 (Ali and Mahmood, 2024): python -m benchmarks.aeddm_tables DATA_FOLDER

Of each data set 70% trains, 20% sets the thresholds, and the last 10% is the stream. A cell holds
our default, then the paper's routing of whole batches, then in brackets the published figure.
"""

import argparse
import copy
from pathlib import Path

import numpy as np

from benchmarks.supervised_streams import fitted, labelled, read
from driftline.detectors import DRIFT, WARNING, create
from driftline.evaluation.streams import induce_gradual, induce_sudden, informative_columns

BATCH, CHANGE, SCORED = 32, 20, 40  # rows; then batches
SHARES = {"weather": 0.4, "covertype": 0.25, "kddcup99": 0.3, "elec": 0.3}  # of columns that drift
PUBLISHED = {
    "Clean: batches": (55, 1815, 1543, 142),
    "Clean: warnings": (3, 51, 0, 0),
    "Clean: false alarms": (0, 0, 0, 0),
    "Sudden, top: delay": (0, 0, 0, 4),
    "Sudden, bottom: alarms": (0, 1, 0, 1),
    "Gradual: starts at": (6, 182, 155, 15),
    "Gradual, top: found at": (25, 584, 616, 77),
    "Gradual, bottom: found at": ("none", "none", 467, 35),
    "Accuracy: AEDDM": (".68", ".70", ".94", ".85"),
    "Accuracy: ADD": (".67", ".62", ".91", ".63"),
    "Accuracy: KS": (".68", ".61", ".92", ".83"),
    "Accuracy: every batch": (".66", ".58", ".93", ".73"),
    "Accuracy: no update": (".48", ".57", ".49", ".71"),
}


def prepared(folder, name):
    """Scaled by the training rows, with two classes: normal or the commonest, and the rest."""
    x, labels = read(folder, name)
    values, counts = np.unique(labels, return_counts=True)
    y = (labels != ("normal" if name == "kddcup99" else values[counts.argmax()])).astype(int)
    training = x[: len(x) * 7 // 10]
    lowest, spread = training.min(axis=0), np.ptp(training, axis=0)
    x -= lowest
    x /= np.where(spread > 0, spread, 1)
    return x, y


def batch_signals(detector, x):
    return copy.deepcopy(detector).update_many(x)[BATCH - 1 :: BATCH]


def first_found(signals, change):
    """The batch to which the first drift confirmed after the change is dated."""
    confirmed = np.flatnonzero(signals[change:] == DRIFT)
    return change + max(int(confirmed[0]) - 2, 0) if len(confirmed) else None


def accuracy(tree, x, y, learned):
    """Over the first batches. After batch b the tree learns the last `learned[b]` batches."""
    tree, right = copy.deepcopy(tree), 0
    for batch, end in enumerate(range(BATCH, (SCORED + 1) * BATCH, BATCH)):
        right += np.sum(tree.predict(x[end - BATCH : end]).argmax(axis=1) == y[end - BATCH : end])
        if count := int(learned[batch]) * BATCH:
            rows = labelled(tree, x[end - count : end], y[end - count : end])
            tree.run(rows, np.arange(count), rows.y)
    return f"{right / (SCORED * BATCH):.2f}".removeprefix("0")


def ks_flags(reference, x):
    """Each batch against the last one that was flagged."""
    test, flags = create("ks"), []
    for batch in np.split(x[: SCORED * BATCH], SCORED):
        flags.append(test.score(np.vstack([reference, batch])) * x.shape[1] < 0.05)
        reference = batch if flags[-1] else reference
    return flags


def experiment(folder, name):
    x, y = prepared(folder, name)
    training, offline = len(x) * 7 // 10, len(x) * 9 // 10
    clean, truth = x[offline:], y[offline:]
    sample = slice(0, training, max(training // 5_000, 1))
    ranked = informative_columns(x[sample], y[sample], "top", share=1)
    count = int(SHARES[name] * len(ranked))
    ends = ranked[:count], ranked[-count:]
    swapped = max(count, 2)  # a swap needs two columns, more than the share of elec's six
    top, bottom = (
        induce_sudden(clean, truth, columns, CHANGE * BATCH).x
        for columns in (ranked[:swapped], ranked[-swapped:])
    )
    gradual = [induce_gradual(clean, truth, columns) for columns in ends]
    start = gradual[0].changes[0] // BATCH
    tree = fitted("hoeffding", x[:training], y[:training], 2)
    cells = {row: [] for row in PUBLISHED}
    for routing in ("row", "batch"):
        detector = create("aeddm", routing=routing, relearn=False)
        detector.train(x[:offline], y[:offline])
        calm, sudden = batch_signals(detector, clean), batch_signals(detector, top)
        alarms, found = int(np.sum(calm == DRIFT)), first_found(sudden, CHANGE)
        cells["Clean: warnings"].append(int(np.sum(calm == WARNING)) - 2 * alarms)
        cells["Clean: false alarms"].append(alarms)
        cells["Sudden, top: delay"].append(found and found - CHANGE)
        cells["Sudden, bottom: alarms"].append(
            int(np.sum(batch_signals(detector, bottom) == DRIFT))
        )
        for end, stream in zip(("top", "bottom"), gradual, strict=True):
            found = first_found(batch_signals(detector, stream.x), start)
            cells[f"Gradual, {end}: found at"].append(found)
        cells["Accuracy: AEDDM"].append(accuracy(tree, top, truth, 3 * (sudden == DRIFT)))
    add = create("add", training_size=5 * BATCH).train(x[:offline])
    for row, learned in {
        "ADD": batch_signals(add, top[: SCORED * BATCH]) == DRIFT,
        "KS": ks_flags(x[offline - BATCH : offline], top),
        "every batch": np.ones(SCORED),
        "no update": np.zeros(SCORED),
    }.items():
        cells[f"Accuracy: {row}"].append(accuracy(tree, top, truth, learned))
    return cells | {"Clean: batches": [len(clean) // BATCH], "Gradual: starts at": [start]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    results = [experiment(folder, name) for name in SHARES]
    print(f"| | {' | '.join(SHARES)} |\n|---|---|---|---|---|")
    for row, published in PUBLISHED.items():
        ours = [" / ".join(map(str, cells[row])).replace("None", "none") for cells in results]
        print(f"| {row} |", *(f"{a} ({b}) |" for a, b in zip(ours, published, strict=True)))


if __name__ == "__main__":
    main()
