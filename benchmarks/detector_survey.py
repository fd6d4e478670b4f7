"""The chunk experiment of Hinder, Vaquet and Hammer's survey (2024): ROC-AUC per stream.

python -m benchmarks.detector_survey [--runs 100] [--detectors ks mmd] [--set scale=false]
"""

import argparse
import json

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.chunks import chunk_starts, mixes_concepts
from driftline.detectors import create
from driftline.evaluation.streams import SURVEY_KINDS, survey_stream

CHUNK = 150
AUTHORS = {  # their code at its default settings, over 100 runs
    "ks": (0.67, 0.50, 0.51),
    "d3": (0.64, 0.48, 0.52),
    "mmd": (0.71, 0.70, 0.59),
    "dawidd": (0.76, 0.75, 0.60),
    "shapedd": (0.85, 0.85, 0.59),
}


def chunk_scores(detector, x, starts):
    if detector.name in ("shapedd", "kcpd"):  # these see the whole stream, as in the survey
        scores = detector.row_scores(x)
        return [scores[start : start + CHUNK].min() for start in starts]
    return [detector.score(x[start : start + CHUNK]) for start in starts]


def auc(detector, kind, runs, intensity=0.125):
    """Over the chunks of all runs together."""
    truth, scores = [], []
    for seed in range(runs):
        stream = survey_stream(kind, intensity=intensity, seed=seed)
        starts = chunk_starts(len(stream.x), CHUNK)
        truth.extend(mixes_concepts(starts, CHUNK, stream.changes))
        scores.extend(chunk_scores(detector, stream.x, starts))
    return roc_auc_score(truth, -np.array(scores))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--detectors", nargs="+", default=[*AUTHORS, "kcpd", "time_forest"])
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=JSON")
    arguments = parser.parse_args()
    settings = {name: json.loads(value) for name, value in (s.split("=") for s in arguments.set)}
    print(f"| Detector | {' | '.join(SURVEY_KINDS)} | Authors' code |\n|---|---|---|---|---|")
    for name in arguments.detectors:
        ours = [auc(create(name, **settings), kind, arguments.runs) for kind in SURVEY_KINDS]
        theirs = " / ".join(f"{value:.2f}" for value in AUTHORS.get(name, ()))
        print(
            f"| `{name}` | {' | '.join(f'{value:.3f}' for value in ours)} | {theirs} |", flush=True
        )


if __name__ == "__main__":
    main()
