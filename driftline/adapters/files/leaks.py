"""Finds features that give away the target."""

import numpy as np
import polars as pl

from driftline.adapters.files.source import cells_of

_MIN_ROWS = 100
_LEAK_RATIO = 0.01  # of the differences between neighbours that chance would give


def find_leaks(sample: pl.DataFrame, features: list[str], target: str, task: str) -> list[str]:
    """Those that, when rows are sorted by them, put equal or nearly equal labels side by side."""
    # Shuffled, so that runs of one label do not pass for the work of a feature with many ties.
    rows = sample.filter(cells_of(sample, target).is_not_null()).sample(
        fraction=1, shuffle=True, seed=0
    )
    labels = cells_of(rows, target).rank("dense").to_numpy().astype(np.int64)
    if len(labels) < _MIN_ROWS:
        return []

    def differences(labels: np.ndarray) -> int:
        steps = np.abs(np.diff(labels))
        needed = labels.max() - 1  # to pass through every value
        return int((steps if task == "regress" else steps > 0).sum() - needed)

    chance = differences(labels)
    if chance < _MIN_ROWS / 4:
        return []
    return [
        name
        for name in features
        if differences(labels[np.argsort(_ranks(cells_of(rows, name)), kind="stable")])
        <= _LEAK_RATIO * chance
    ]


def _ranks(cells: pl.Series) -> np.ndarray:
    return (cells.rank("dense") if cells.dtype == pl.String else cells.cast(pl.Float64)).to_numpy()
