"""Predictions as they go out in JSON."""

import msgspec
from msgspec import Struct

from driftline.pipeline.predictions import Predictions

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
    columns = (field.tolist() for field in served)
    return [
        Answer(id, classes[int(chosen)], dict(zip(names, shares[:known])), version)  # noqa: B905
        if known and chosen == chosen
        else Answer(id, chosen if chosen == chosen else None, None, version)
        for id, shares, chosen, version, known in zip(predictions.ids, *columns, strict=True)
    ]


def encode_each(predictions: Predictions) -> list[bytes]:
    return list(map(_encode, answers(predictions)))
