"""Predictions as they go out in JSON."""

import math
from collections.abc import Iterable
from itertools import repeat

import msgspec
from msgspec import Struct

from driftline.pipeline.output import Predictions

_encode = msgspec.json.Encoder().encode


class Answer(Struct, gc=False):
    """`prediction` is null while no label is known. `probabilities` is null for a quantity."""

    id: str | int
    prediction: str | int | float | bool | None
    probabilities: dict[str, float] | None
    model_version: int


def answers(predictions: Predictions) -> list[Answer]:
    classes, served = predictions.classes, predictions.served
    # JSON keys are text, so other classes are spelt as their JSON: true, 1, 0.5.
    names = [name if isinstance(name, str) else _encode(name).decode() for name in classes]
    chosen, known = served.chosen.tolist(), served.classes.tolist()
    rows = served.answer.tolist()
    shares: Iterable[dict[str, float] | None]
    if classes and known.count(len(classes)) == len(known) and not math.isnan(sum(chosen)):
        # The usual case, with no Python code for each row.
        chosen = map(classes.__getitem__, map(int, chosen))
        shares = map(dict, map(zip, repeat(names), rows))
    else:
        chosen = predictions.prediction
        shares = (
            dict(zip(names[:count], row, strict=False)) if count and value is not None else None
            for row, count, value in zip(rows, known, chosen, strict=True)
        )
    return list(map(Answer, predictions.ids, chosen, shares, served.version.tolist()))


def encode_each(predictions: Predictions) -> list[bytes]:
    return list(map(_encode, answers(predictions)))
