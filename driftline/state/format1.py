"""Reads format 1 as data."""

from typing import Any

from driftline.core.state import State
from driftline.state.format1_detectors import detector_state
from driftline.state.format1_models import model_state, policy_state


def migrated(state: State) -> State:
    state = _with_plain_names(state)
    if "loop" in state:
        trainer, monitor = state["loop"]["trainer"], state["loop"]["monitor"]
        settings = state["settings"]["detector"]
        kind = state["options"]["detector"]
        monitor["detector"] = detector_state(kind, settings, monitor["detector"])
        models, policy = [model for _, model in trainer["versions"]["kept"]], trainer["policy"]
    else:
        models, policy = [state["model"]], state["policy"]
    for model in filter(None, models):
        model["trees"], model["state"] = model_state(model["name"], model["state"])
    if policy:
        policy["state"] = policy_state(policy["name"], policy["state"])
    return state


def _with_plain_names(state: Any) -> Any:
    if isinstance(state, dict):
        if "labelled_at" in state and "memo" in state:
            state["member_predictions"] = state.pop("memo")
            state["history_features"] = state.pop("notes")
        for part in state.values():
            _with_plain_names(part)
    return state
