"""The models' and policies' states of format 1, as revision 1 of each."""

from typing import Any

import numpy as np

from driftline.core.state import State

# Each kind's keys at any depth, as old:new.
_FOREST = "grove:forest tallies:stats"
_POLICY = "evidence:scores memory:summaries stride:interval"
_NAMES = {
    "auto": "panel:ensemble belief:kalman herd:table points:coordinates emphasis:factors "
    "repeats:lengths base:base_scores bounds:split_bounds leaves:leaf_values gains:input_gains",
    "lightgbm": "base:base_scores roots:tree_roots thresholds:split_thresholds "
    "subsets:category_sets leaves:leaf_values gain:column_gains",
    **dict.fromkeys(("hoeffding", "arf", "dwm"), _FOREST),
}
_NODE = "column:i8 child:i8 missing_right:i8 right_buckets:i8 threshold"
_LEAF_STATS = (
    "total next_attempt plain_loss model_loss target_mean target_squares intercept "
    "recent_error error_products error_squares"
)


def model_state(kind: str, state: State) -> tuple[State | None, State]:
    """The fitted trees, and the rest."""
    if kind in _NAMES:
        state = _renamed(state, _NAMES[kind])
    if kind == "lightgbm":
        return state.pop("trees") | state, {}
    if kind == "auto":
        trees = {name: part.pop("trees") for name, part in state.items() if name != "ensemble"}
        for fitted in trees.values():
            fitted["split_inputs"] = fitted.pop("inputs")
            fitted["leaf_values"] = fitted["leaf_values"][..., : len(fitted["base_scores"])]
        if state["ensemble"] is not None:
            _convert_ensemble(state["ensemble"])
        return trees, state
    if kind in ("hoeffding", "arf", "dwm"):
        forest = state["forest"]
        nodes = *forest["nodes"].T, forest.pop("thresholds").T
        forest["nodes"] = _records(_NODE, *nodes)
        forest["stats"] = _records(_LEAF_STATS, *forest["stats"].T)
    if kind == "arf":
        members = state["members"]
        status = members.pop("serving"), members.pop("warned"), *members.pop("records").T
        members["status"] = _records("serving:i8 warned:i8 labels:i8 loss", *status)
    if kind == "dwm":
        state["labels"] = state["labels"].item()
    if kind == "condor":
        pool = state["pool"]
        epoch, counts, scales = pool.pop("epoch"), pool.pop("counts"), pool["scales"]
        pool["counters"] = _records("made:i8 held:i8 due:i8 median_residual", *counts, scales[0])
        pool["epoch_labels"] = _records("label weight", *epoch.T[:2])
        pool["epoch_x"], pool["scales"] = epoch[:, 2:], scales[1:]
    return None, state


def policy_state(kind: str, state: State) -> State:
    if kind not in ("auto", "ddgda"):
        return state
    state = _renamed(state, _POLICY)
    scores, summaries = state["scores"], state["forecaster"]["summaries"]
    scores["trials"] = _records("gain noise guarded_gain guarded_loss", *scores["trials"].T)
    origin, terms = summaries["chosen_for"].tolist(), summaries["terms"]
    summaries["chosen_for"] = dict(zip(("width", "classes", "rows", "period"), origin, strict=True))
    plain, code = {key: terms.pop(key) for key in ("source", "centre", "scale")}, terms.pop("code")
    plain["centre"] = np.where(np.isnan(code), plain["centre"], code)
    plain["rule"], plain["fill"] = np.isfinite(code).astype(np.int64), np.zeros(len(code))
    terms["plain"] = plain
    return state


def _convert_ensemble(ensemble: State) -> None:
    buffer, trail = ensemble.pop("memory"), ensemble.pop("context")["trail"]
    recent, kalman = buffer.pop("recent"), ensemble["mixer"]["kalman"]
    summary = "last run_length fast_mean slow_mean last_change long_mean"
    arrays = {"labels": recent["y"], "times": recent["time"], "numbers": recent["number"]}
    arrays["summary"], arrays["column_means"] = _records(summary, *trail["history"]), trail["means"]
    arrays["categories"] = _records("residual weight updated_at:i8", *trail["rates"].T)
    ensemble["history"] = {"arrays": arrays, "count": buffer["count"], "origin": buffer["origin"]}
    buffer["scales"] = _records("centre:f4 inverse_spread:f4", *buffer["scales"].T)
    buffer["label_centre"], buffer["label_spread"] = buffer["label_scale"].tolist()
    ensemble["buffer"] = buffer | {"x": recent["x"]}
    counters = *kalman.pop("miss"), *kalman.pop("stirred")
    kalman["counters"] = _records("mean_error errors:i8 refitted_at:i8", *counters)
    ensemble["neighbours"]["points"] = ensemble["neighbours"]["arrays"]
    ensemble["network"]["weights"] = ensemble["network"]["arrays"]
    sequence = ensemble["sequence"]["arrays"]
    if "echo" in ensemble:  # for classes
        ensemble["prototypes"]["points"] = ensemble["prototypes"]["arrays"]
        ensemble["echo"]["means"] = ensemble["echo"]["arrays"][:-1]
        sequence["lengths"] = _records("ended continued", *sequence["lengths"].T)
    ensemble["sequence"] = {"runs" if "echo" in ensemble else "errors": sequence}


def _renamed(state: Any, names: str) -> Any:
    if not isinstance(state, dict):
        return state
    new = dict(pair.split(":") for pair in names.split())
    return {new.get(key, key): _renamed(part, names) for key, part in state.items()}


def _records(fields: str, *transposed: Any) -> np.ndarray:
    """An array of records. A field is name:type, or a float64 if only named."""
    kinds = [tuple(f"{field}:f8".split(":")[:2]) for field in fields.split()]
    records = np.zeros(np.shape(transposed[0])[::-1] or 1, np.dtype(kinds, align=True))
    for name, values in zip(records.dtype.names or (), transposed, strict=True):
        records[name] = values.T
    return records
