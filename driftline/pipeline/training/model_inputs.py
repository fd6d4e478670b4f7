"""History features as further columns, for the models that do not read them by themselves.

A model keeps the columns that it was fitted on. They are found by name, and one that is no longer
kept is missing until the next fit.
"""

import re

import numpy as np

from driftline.core.entities import holds_a_class
from driftline.core.rows import CATEGORICAL, NUMERIC, Layout, Rows
from driftline.models import Model

_UNBOUNDED = re.compile(r"\.(labels_\w+|rows_\d\w*|since_\w+|vs_usual|z|surprise|size)$|^time\.")


def with_histories(model: Model, layout: Layout) -> Layout:
    """`layout` with the features that suit the model as further columns."""
    names = [n for n in layout.plan.names if not (model.extrapolates and _UNBOUNDED.search(n))]
    return _with_columns(layout, (*layout.names, *names), {})


def has_histories(own: Layout, layout: Layout) -> bool:
    return own.names != layout.names[: own.width]


def grown(own: Layout, layout: Layout) -> Layout:
    """A model's layout, with the columns and classes that have come since."""
    if not has_histories(own, layout):
        return layout
    names = tuple(dict.fromkeys(own.names + layout.names))
    return _with_columns(layout, names, dict(zip(own.names, own.kinds, strict=True)))


class ModelInputs:
    """Turns the engine's rows into those of a model with the layout `own`."""

    def __init__(self, own: Layout, layout: Layout) -> None:
        self._layout, self._places = layout, None
        if own.names != layout.names:
            places = {name: at for at, name in enumerate(layout.plan.names, layout.width)}
            places |= {name: at for at, name in enumerate(layout.names)}
            self._places = np.array([places.get(name, -1) for name in own.names])

    def __call__(self, rows: Rows) -> Rows:
        if self._places is None:
            return rows
        cells = np.hstack([rows.x, rows.entity_features, np.full((rows.size, 1), np.nan)])
        cells[np.isinf(cells)] = np.nan
        return rows._replace(x=cells.take(self._places, axis=1))

    def run(self, model: Model, rows: Rows, slots: np.ndarray, labels: np.ndarray) -> None:
        if self._places is None:
            return model.run(rows, slots, labels)
        used, places = np.unique(slots, return_inverse=True)
        own = self(rows.take(used))
        model.run(own, places, labels)
        rows.answer[used], rows.member_predictions[used] = own.answer, own.member_predictions
        rows.history_features[used] = own.history_features

    def used_columns(self, model: Model) -> np.ndarray:
        """Of the engine's. A column that histories are kept of counts as used."""
        used, layout = np.asarray(model.used_columns(), bool), self._layout
        if self._places is None:
            return used
        followed = [c for entity in layout.plan.entities for c in entity.columns + entity.numbers]
        return np.isin(np.arange(layout.width), [*self._places[used], *followed])


def _with_columns(layout: Layout, names: tuple[str, ...], kinds: dict[str, int]) -> Layout:
    classes = [str(label) for label in layout.labels]
    values = dict(zip(layout.names, layout.values, strict=False))
    coded = {name: CATEGORICAL for name in names if holds_a_class(name, layout.plan)}
    kinds = coded | kinds | dict(zip(layout.names, layout.kinds, strict=True))
    return Layout(
        names,
        tuple(kinds.get(name, NUMERIC) for name in names),
        layout.classes,
        tuple(values.get(name, classes) for name in names),
        layout.labels,
    )
