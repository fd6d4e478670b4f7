"""Reads what release 0.1.0 stored, as data, and gives it the keys of format 2.

Format 1 was that release's private object graph. Its parts become revision 1 of today's.
"""

import pickle
from typing import Any, Self

import numpy as np

from driftline.core.state import State
from driftline.state import schema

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
_ROW_KEYS = "x:features memo:member_predictions notes:history_features chosen:prediction "
_ROW_KEYS += "version:model_version y:label"
# How many of the 48 places for settings each sequential rule used.
_SETTINGS = {"cusum": 3, "ddm": 3, "eddm": 4, "ecdd": 43, "hddm": 4, "adwin": 1, "page_hinkley": 6}
_BUFFERED = "kswin lbdd mcdd kldist aedd ks mmd d3 shapedd dawidd kcpd time_forest outlier add"


class Unpickler(pickle.Unpickler):
    """A user's river estimator may hold a `DriftDetector`, which was pickled with our classes."""

    def find_class(self, module: str, name: str) -> Any:
        return (
            _Discarded
            if module.startswith("driftline.detectors.")
            else super().find_class(module, name)
        )


class _Discarded:
    def __new__(cls, *fields: Any) -> Self:
        return super().__new__(cls)


def migrated(state: State) -> Any:
    """A pipeline's state, or a fit from a journal."""
    return _pipeline(state) if "loop" in state else _fit(state)


def _pipeline(state: State) -> State:
    loop, options, settings = state["loop"], state["options"], state["settings"]
    trainer, monitor, timeline, log = (
        loop["trainer"],
        loop["monitor"],
        loop["timeline"],
        loop["log"],
    )
    versions, columns, targets = trainer["versions"], loop["schema"], loop["targets"]
    rows, labels, dropped, last_label, last_time, label_time = loop["tally"].tolist()
    detector = _detector_state(options["detector"], settings["detector"], monitor.pop("detector"))
    monitor["incidents"] = monitor.pop("desk")
    return {
        "settings": options,
        "columns": columns
        | {
            "kinds": [("numeric", "categorical", "clock")[kind] for kind in columns["kinds"]],
            "empty": list(columns["empty"]),
            "in_use": loop["width"],
        },
        "classes": {
            "task": targets["task"],
            "labels": targets["spellings"],
            "codes": targets["codes"].tolist(),
        },
        "served_rows": _rows(loop["pending"]["rows"]),
        "labelled_rows": _rows(trainer["window"]["rows"]),
        "ids": _ids(state["ledger"], loop["pending"]["rows"], len(loop["sums"])),
        "counters": {
            "rows": int(rows),
            "labels": int(labels),
            "expired_rows": loop["pending"]["expired"],
            "dropped_labels": int(dropped),
            "last_label": last_label,
            "last_time": last_time,
            "label_time": label_time,
            "label_sums": loop["sums"],
        },
        "events": {"recent": log.pop("recent"), "counts": {"events": log.pop("count"), **log}},
        "versions": {
            "kept": [version | {"model": _model(model)} for version, model in versions["kept"]],
            "serving": versions["serving"],
            "newest": versions["newest"],
            "serving_since": versions["since"],
            "pinned": versions["pinned"],
            "obsolete": trainer["is_obsolete"],
            "trained_through": trainer["trained_through"],
            "mean_label": trainer["mean_label"],
            "used_columns": versions["used"],
        },
        "training": {
            "fits_requested": trainer["schedule"].pop("attempt"),
            "class_buffer": _rows(trainer["buffer"]["rows"]),
            "first_rows": _rows(trainer["supervision"]["original"]["rows"]),
            "label_request": trainer["supervision"]["request"],
            "normaliser_rows": trainer["memory"]["x"],
        },
        "timeline": {
            "row_sums": timeline["rows"]["sums"],
            "row_span": timeline["rows"]["span"],
            "label_sums": timeline["labels"]["sums"],
            "label_span": timeline["labels"]["span"],
            "origins": timeline["origins"],
            "delays": timeline["delays"],
            "label_totals": timeline["label_sums"],
            "usual_label": float(timeline["usual"][0]),
            "labels": int(timeline["usual"][1]),
        },
        "diagnostics": loop["diagnostics"]["entries"],
        "parts": {
            "model": _part(options["model"], settings["model"], None),
            "detector": _part(options["detector"], settings["detector"], detector),
            "policy": _policy(trainer["policy"]),
            "schedule": _part("schedule", {}, trainer["schedule"]),
            "monitor": _part("monitor", {}, monitor),
            "decision": _part("decision", {}, loop["decision"]),
        },
    }


def _ids(ledger: State, served: State, outputs: int) -> schema.Ids:
    """Recent ids went by a count that left out a backtest's rows, whose ids were not kept."""
    ring, serial = ledger["answers"], ledger["serial"]
    serials = np.arange(serial - len(ledger["recent"]), serial)
    answers = _renamed({key: ring[key][serials % max(len(serials), 1)] for key in ring}, _ROW_KEYS)
    missing = outputs - answers["answer"].shape[1]
    answers["answer"] = np.hstack([answers["answer"], *[answers["answer"][:, :1] * 0] * missing])
    keys = dict(zip(ledger["waiting"][1].tolist(), ledger["waiting"][0], strict=True))
    numbers = np.union1d(ledger["waiting"][1], served["number"][served["labelled_at"] == -1])
    return {
        "waiting": [keys.get(number, number) for number in numbers.tolist()],
        "waiting_numbers": numbers,
        "recent": ledger["recent"],
        "recent_numbers": serials + ledger["bypassed"],
        "recent_answers": answers,
        "early": ledger["early"][0],
        "early_labels": ledger["early"][1],
        "repeated_rows": ledger["repeated_rows"],
        "repeated_labels": ledger["repeated_labels"],
        "expired_labels": ledger["expired_labels"],
    }


def _fit(fit: State) -> State:
    trained = fit["supervision"] or {}
    if detector := trained.get("detector"):
        kind = "ndd" if "centres" in detector else "aeddm"  # the two that are trained with a model
        detector = _part(kind, {}, _detector_state(kind, {}, detector))
    return fit | {
        "reason": None,
        "model": fit["model"] and _model(fit["model"]),
        "policy": fit["policy"] and _policy(fit["policy"]),
        "detector": detector,
        "first_rows": trained.get("original") and _rows(trained["original"]),
    }


def _rows(rows: State) -> Any:
    return _renamed(rows, _ROW_KEYS)


def _model(model: State) -> State:
    (names, kinds, classes), kind = model["layout"], model["name"]
    trees, state = _model_state(kind, model["state"])
    return {
        "columns": names,
        "kinds": kinds,
        "classes": classes,
        "seed": model["seed"],
        "trees": trees,
        "part": _part(kind, model["settings"], state),
    }


def _policy(policy: State) -> schema.Part:
    return _part(policy["name"], policy["settings"], _policy_state(policy["name"], policy["state"]))


def _part(kind: str, settings: State, state: Any) -> schema.Part:
    if kind == "auto" and settings.get("without", "") is None:
        # Its journals have no answers, so they must be replayed by the parts that gave them.
        settings = settings | {"without": "rule"}
    return {"kind": kind, "revision": 1, "settings": settings, "state": state}


def _detector_state(kind: str, settings: State, state: State) -> State:
    if kind in _SETTINGS:
        memory = state.pop("memory")  # variables, settings, 3 totals, 2 flags, 4,096 values
        parts = memory[: _SETTINGS[kind] - 4149], memory[-4101:-4098], memory[-4096:]
        state["numbers"] = np.concatenate(parts)
    elif kind in (*_BUFFERED.split(), "ndd", "aeddm"):
        state["positions"] = state.pop("places")
    if kind == "ndd":
        state["centres"]["radii"] = state["centres"].pop("reach")
        _detector_state("adwin", {}, state["adwin"])
    elif kind == "aeddm":
        state["thresholds"] = _records("row batch count", *state["thresholds"].T)
    elif kind == "multi":
        state["votes"] = _records("fired_at:i8 onset:i8 count:i8 voted_at:i8", *state["votes"].T)
        for label, member in _members(settings).items():
            _detector_state(member["name"], member, state["members"][label])
    elif kind == "auto":
        for part, old in (("errors", "lone_rate"), ("features", "lone_rows")):
            state[f"solo_{part}"] = _detector_state(f"auto_{part}", {}, state.pop(old))
            _detector_state(f"auto_{part}", {}, state[part])
    elif kind in ("auto_errors", "auto_features"):
        cycles = state["cycles"]
        cycles["alarmed"], cycles["filled"] = cycles.pop("doubted"), cycles.pop("history")
        for holder in (cycles["daily"], cycles["weekly"], state):
            if "watch" in holder:
                holder["scanner"] = _scanner(holder.pop("watch"))
        if memory := state.pop("memory", None):
            names = "level", "yardstick", "odds", "swings"
            state["numbers"] = np.concatenate([memory[name].ravel() for name in names])
    return state


def _members(settings: State) -> State:
    """A multi's members by label. Those of a multi within a multi were saved as they were given."""
    given = settings.get("drifter_list", "ks,mmd")
    given = given.replace(" ", "").split(",") if isinstance(given, str) else given
    members: State = {}
    for place, member in given.items() if isinstance(given, dict) else enumerate(given, 1):
        member = member if isinstance(member, dict) else {"name": member}
        label = f"{member['name']}_{place}" if member["name"] in members else member["name"]
        members[str(place) if isinstance(given, dict) else label] = member
    return members


def _scanner(state: State) -> State:
    state["excluded"], state["ranges"] = state.pop("muted"), state["ranges"].T.ravel()
    windows = state["windows"]
    windows["dispersion"] = windows.pop("shape")
    windows["short_inflation"], windows["long_inflation"] = windows.pop("memory")
    windows["observed"], windows["expected"] = windows.pop("swings").swapaxes(0, 1)
    return state


def _model_state(kind: str, state: State) -> tuple[State | None, State]:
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


def _policy_state(kind: str, state: State) -> State:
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
