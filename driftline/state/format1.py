"""Reads what release 0.1.0 stored, as data, and gives it the keys of format 2.

Format 1 was that release's private object graph. Its parts become revision 1 of today's.
"""

from typing import Any

import numpy as np

from driftline.core.state import State
from driftline.state import schema
from driftline.state.format1_detectors import detector_state
from driftline.state.format1_models import model_state, policy_state

_ROW_KEYS = {
    "x": "features",
    "memo": "member_predictions",
    "notes": "history_features",
    "chosen": "prediction",
    "version": "model_version",
    "y": "label",
}


def migrated(state: State) -> Any:
    """A pipeline's state, or a fit from a journal."""
    return _pipeline(state) if "loop" in state else _fit(state)


def _pipeline(state: State) -> schema.State:
    loop, options, settings = state["loop"], state["options"], state["settings"]
    trainer, monitor, timeline, log = (
        loop["trainer"],
        loop["monitor"],
        loop["timeline"],
        loop["log"],
    )
    versions, columns, targets = trainer["versions"], loop["schema"], loop["targets"]
    rows, labels, dropped, last_label, last_time, label_time = loop["tally"].tolist()
    detector = detector_state(options["detector"], settings["detector"], monitor.pop("detector"))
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
        detector = _part(kind, {}, detector_state(kind, {}, detector))
    return fit | {
        "reason": None,
        "model": fit["model"] and _model(fit["model"]),
        "policy": fit["policy"] and _policy(fit["policy"]),
        "detector": detector,
        "first_rows": trained.get("original") and _rows(trained["original"]),
    }


def _rows(rows: State) -> Any:
    return _renamed(rows, _ROW_KEYS)


def _model(model: State) -> schema.Model:
    (names, kinds, classes), kind = model["layout"], model["name"]
    trees, state = model_state(kind, model["state"])
    return {
        "columns": names,
        "kinds": kinds,
        "classes": classes,
        "seed": model["seed"],
        "trees": trees,
        "part": _part(kind, model["settings"], state),
    }


def _policy(policy: State) -> schema.Part:
    return _part(policy["name"], policy["settings"], policy_state(policy["name"], policy["state"]))


def _part(kind: str, settings: State, state: Any) -> schema.Part:
    return {"kind": kind, "revision": 1, "settings": settings, "state": state}


def _renamed(state: State, names: dict[str, str]) -> Any:
    return {names.get(key, key): value for key, value in state.items()}
