"""The detectors' states of format 1, as revision 1 of each."""

import numpy as np

from driftline.core.state import State

# How many of the 48 places for settings each sequential rule used.
_SETTINGS = {"cusum": 3, "ddm": 3, "eddm": 4, "ecdd": 43, "hddm": 4, "adwin": 1, "page_hinkley": 6}
_BUFFERED = "kswin lbdd mcdd kldist aedd ks mmd d3 shapedd dawidd kcpd time_forest outlier add"


def detector_state(kind: str, settings: State, state: State) -> State:
    if kind in _SETTINGS:
        memory = state.pop("memory")  # variables, settings, 3 totals, 2 flags, 4,096 values
        parts = memory[: _SETTINGS[kind] - 4149], memory[-4101:-4098], memory[-4096:]
        state["numbers"] = np.concatenate(parts)
    elif kind in (*_BUFFERED.split(), "ndd", "aeddm"):
        state["positions"] = state.pop("places")
    if kind == "ndd":
        state["centres"]["radii"] = state["centres"].pop("reach")
        detector_state("adwin", {}, state["adwin"])
    elif kind == "aeddm":
        state["thresholds"] = _records(state["thresholds"], "row batch count")
    elif kind == "multi":
        state["votes"] = _records(state["votes"], "fired_at onset count voted_at")
        for label, member in _members(settings).items():
            detector_state(member["name"], member, state["members"][label])
    elif kind == "auto":
        for part, old in (("errors", "lone_rate"), ("features", "lone_rows")):
            state[f"solo_{part}"] = detector_state(f"auto_{part}", {}, state.pop(old))
            detector_state(f"auto_{part}", {}, state[part])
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


def _records(table: np.ndarray, names: str) -> np.ndarray:
    return np.ascontiguousarray(table).view([(name, table.dtype) for name in names.split()])[:, 0]
