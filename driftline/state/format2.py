"""Gives a state of format 2 the keys of format 3: histories and a long memory, both empty."""

from typing import Any

import numpy as np

from driftline.core.state import State


def migrated(state: State) -> State:
    """A pipeline's state, or a fit from a journal."""
    return _pipeline(state) if "versions" in state else _fit(state)


def _pipeline(state: State) -> State:
    training, versions = state["training"], state["versions"]
    histories: State = {"plan": {}, "tables": [], "word_weights": None, "evicted_keys": 0}
    long_memory = {"blocks": [], "added_labels": 0, "dropped_rows": 0}
    served = _rows(state["served_rows"])
    if state["parts"]["model"]["kind"] == "auto":  # the choice of its members was not noted
        served["model_scores"] = np.full((len(served["number"]), 1), np.nan, np.float32)
    return state | {
        "served_rows": served,
        "labelled_rows": _rows(state["labelled_rows"]),
        "memory": {"histories": histories, "long_memory": long_memory, "reviewed_at": 0},
        "versions": versions
        | {"kept": [kept | {"model": _model(kept["model"])} for kept in versions["kept"]]},
        "training": training
        | {name: _rows(training[name]) for name in ("class_buffer", "first_rows")}
        | {"long_fitted_at": 0, "long_tried_at": 0},
    }


def _fit(fit: State) -> State:
    model, rows = fit["model"], fit["first_rows"]
    return fit | {
        "model": model and _model(model),
        "first_rows": rows and _rows(rows),
        "was_long": False,
    }


def _rows(rows: State) -> State:
    kinds = {"entity_features": np.float32, "words": np.uint16, "model_scores": np.float32}
    return rows | {key: np.zeros((len(rows["number"]), 0), kind) for key, kind in kinds.items()}


def _model(model: State) -> State:
    part: Any = model["part"]
    if part["kind"] == "auto":
        ensemble = part["state"]["ensemble"] and part["state"]["ensemble"] | {"rule": None}
        part = part | {"state": part["state"] | {"long": None, "ensemble": ensemble}}
        model = model | {"trees": model["trees"] | {"long": None}, "part": part}
    return model | {"plan": {}}
