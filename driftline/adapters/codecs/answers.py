"""Predictions as they go out in JSON."""

import msgspec

from driftline.pipeline.output import Prediction, Predictions

_encode = msgspec.json.Encoder().encode


def answers(predictions: Predictions) -> list[Prediction]:
    # JSON keys are text, so other classes are spelt as their JSON: true, 1, 0.5.
    classes = predictions.classes
    names = [name if isinstance(name, str) else _encode(name).decode() for name in classes]
    return list(predictions.keyed_by(names))


def encode_each(predictions: Predictions) -> list[bytes]:
    return list(map(_encode, answers(predictions)))
