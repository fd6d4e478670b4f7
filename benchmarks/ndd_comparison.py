"""N-DD against ADWIN, KSWIN and DWM: python -m benchmarks.ndd_comparison DATA_FOLDER [--rows N]

The first 10% trains N-SVM, the next 20% tunes the detector, and the rest is scored. On drift the
model is refitted on the first 10% and the latest 5%. A cell holds the MCC and the retrainings.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import matthews_corrcoef

from benchmarks.supervised_streams import fitted, labelled, read
from driftline.detectors import create

STREAMS = ("elec", "ozone", "gmsc", "keystroke", "gas_sensor", "covertype")
LEVELS = 10.0 ** -np.arange(1, 21)  # of delta or alpha, tried in this order
PIECE = 256
DETECTORS = {
    "ndd": lambda level: create("ndd", delta=level, relearn=False),
    "adwin": lambda level: create("adwin", delta=level),
    "kswin": lambda level: create("kswin", alpha=level, window_size=200, stat_size=100),
    "inactive": lambda level: create("inactive"),
}


def started(name, level, x, y):
    detector = DETECTORS[name](level)
    return detector.train(x, y) if name == "ndd" else detector


def alarms(detector, x, predicted, y):
    if detector.name == "ndd":
        detector.update_predicted(x, predicted)
    else:
        detector.update_many(predicted != y)
    return [alarm.position for alarm in detector.alarms]


def tuned(name, model, training, validation):
    """The largest level that gives one alarm on the validation rows; 0.002 if none does."""
    x, y = validation
    predicted = model.predict(x).argmax(axis=1)
    for level in LEVELS:
        count = len(alarms(started(name, level, *training), x, predicted, y))
        if count <= 1:
            return level if count else 0.002
    return LEVELS[-1]


def retraining(name, x, y, classes):
    tenth, done = len(x) // 10, len(x) * 3 // 10
    training = x[:tenth], y[:tenth]
    model = fitted("nsvm", *training, classes)
    level = tuned(name, model, training, (x[tenth:done], y[tenth:done]))
    detector, served, fits = started(name, level, *training), [], 0
    while done < len(x):
        piece = slice(done, done + PIECE)
        predicted = model.predict(x[piece]).argmax(axis=1)
        found = alarms(detector, x[piece], predicted, y[piece])
        served.extend(predicted[: found[0] + 1] if found else predicted)
        done = len(x) * 3 // 10 + len(served)
        if found:
            rows = np.r_[:tenth, done - tenth // 2 : done]
            model, fits = fitted("nsvm", x[rows], y[rows], classes), fits + 1
            detector = started(name, level, x[rows], y[rows])
    return f"{matthews_corrcoef(y[-len(served) :], served):.2f}, {fits}"


def weighted_majority(x, y, classes):
    """It learns every label, and adds an expert after every wrong vote."""
    first = len(x) * 3 // 10
    model = fitted("dwm", x[:first], y[:first], classes)
    rows = labelled(model, x[first:], y[first:])
    steps = np.column_stack([np.full(rows.size, np.nan), rows.y]).ravel()
    model.run(rows, np.arange(rows.size).repeat(2), steps)
    served = rows.answer.argmax(axis=1)
    return f"{matthews_corrcoef(y[first:], served):.2f}, {np.sum(served != y[first:]):,}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=50_000)
    arguments = parser.parse_args()
    print("| Stream | N-DD | ADWIN | KSWIN | No retraining | DWM |\n|---|---|---|---|---|---|")
    for stream in STREAMS:
        x, labels = read(arguments.folder, stream, arguments.rows)
        classes, y = np.unique(labels, return_inverse=True)
        cells = [retraining(name, x, y, len(classes)) for name in DETECTORS]
        cells.append(weighted_majority(x, y, len(classes)))
        print(f"| {stream} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
