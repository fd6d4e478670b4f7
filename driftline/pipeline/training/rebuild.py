"""Teaches a new online model the stored rows, in the order in which the stream gave them."""

from collections.abc import Callable

import numpy as np

from driftline.core.rows import Rows
from driftline.models import Model
from driftline.pipeline.steps import interleave

# Shares of the labels after which it is fitted, so that what it learns online about its fitted
# parts comes from rows that they had not seen. Chosen by hand.
_FITS_AT = (1 / 8, 1 / 4, 1 / 2, 3 / 4)


def replay(
    model: Model, rows: Rows, labelled: Rows, fit: Callable[[Rows], Model | None]
) -> tuple[Model, Rows]:
    """The model afterwards, and `rows` with the features and member predictions that it gave."""
    blank = model.blank_rows(rows.size)
    rows = rows._replace(
        member_predictions=blank.member_predictions, history_features=blank.history_features
    )
    scratch = rows._replace(answer=blank.answer)  # the answers that were served stand
    label_slots = np.searchsorted(rows.number, labelled.number)
    after = np.searchsorted(rows.number, labelled.labelled_at)
    slots, labels = interleave(rows.size, label_slots, labelled.y, after)
    label_steps = np.flatnonzero(~np.isnan(labels))
    start = label_steps[0]  # as in the engine, a model begins with its first label
    for count in [int(share * labelled.size) for share in _FITS_AT if model.needs_fit]:
        stop = label_steps[count]
        model.run(scratch, slots[start:stop], labels[start:stop])
        start, known = stop, with_features(rows, labelled.take(slice(count)))
        if fitted := fit(known):
            fitted.succeed(model, known.take(slice(0)))
            model = fitted
    model.run(scratch, slots[start:], labels[start:])
    return model, rows


def with_features(source: Rows, rows: Rows) -> Rows:
    """`rows` with what the model gave them in `source`; missing for those that are not there."""
    slots = np.searchsorted(source.number, rows.number).clip(max=source.size - 1)
    features = source.history_features[slots]
    features[source.number[slots] != rows.number] = np.nan
    members = source.member_predictions[slots, : rows.member_predictions.shape[1]]
    return rows._replace(history_features=features, member_predictions=members)
