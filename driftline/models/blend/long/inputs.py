"""What the long trees split on: a row's columns and history features, found by name."""

from typing import NamedTuple

import numpy as np

from driftline.core.entities import holds_a_class
from driftline.core.jit import kernel
from driftline.core.rows import CATEGORICAL, Layout
from driftline.features.entity import LEVEL, SIZE
from driftline.models.blend.buffer import MISSING

# How an input is read. For numbers, labels are measured from the row's level, in its size.
ABSENT, COLUMN, FEATURE, LABEL, SIZE_OVER_LEVEL = range(5)
SOURCE = np.dtype([("how", "i8"), ("place", "i8")])
_FEATURE = "history:"  # before a feature's name, so that no column is taken for it


class Inputs(NamedTuple):
    names: list[str]
    categorical: np.ndarray


def all_inputs(layout: Layout) -> Inputs:
    keys = {entity.columns[0] for entity in layout.plan.entities if len(entity.columns) == 1}
    is_coded = [kind == CATEGORICAL or at in keys for at, kind in enumerate(layout.kinds)]
    is_coded += [holds_a_class(name, layout.plan) for name in layout.plan.names]
    names = [*layout.names, *(_FEATURE + name for name in layout.plan.names)]
    return Inputs(names, np.array(is_coded, bool))


def feature_input(name: str) -> str:
    return _FEATURE + name


def sources_of(names: list[str], layout: Layout) -> np.ndarray:
    known = {name: (COLUMN, place) for place, name in enumerate(layout.names)}
    main = f"{layout.plan.entities[0].name}.label." if layout.plan.entities else ""
    for place, name in enumerate(layout.plan.names):
        how = FEATURE
        if not layout.classes and name.startswith(main) and place != LEVEL:
            how = SIZE_OVER_LEVEL if place == SIZE else LABEL
        known[_FEATURE + name] = how, place
    return np.array([known.get(name, (ABSENT, 0)) for name in names], SOURCE)


@kernel(inner=True)
def read(source: np.void, x: np.ndarray, features: np.ndarray) -> float:
    """One input of one row; NaN if it is missing."""
    how, place = source["how"], source["place"]
    if how == COLUMN:
        return x[place] if place < len(x) else np.nan
    if how == LABEL:
        return (features[place] - features[LEVEL]) / features[SIZE]
    if how == SIZE_OVER_LEVEL:
        return features[SIZE] / (abs(features[LEVEL]) + features[SIZE])
    return features[place] if how == FEATURE else np.nan


@kernel(inner=True)
def fill_row(sources: np.ndarray, x: np.ndarray, features: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(sources)):
        value = read(sources[j], x, features)
        out[j] = min(max(value, -1e33), 1e33) if not np.isnan(value) else MISSING


@kernel(lean=True, nogil=True)
def fill(
    sources: np.ndarray, x: np.ndarray, features: np.ndarray, slots: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(slots)):
        fill_row(sources, x[slots[i]], features[slots[i]], out[i])
