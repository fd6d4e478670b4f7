"""The models' and policies' states of format 1, as revision 1 of each."""

from driftline.core.state import State

_LIGHTGBM_TREES = {
    "base": "base_scores",
    "roots": "tree_roots",
    "splits": "splits",
    "thresholds": "split_thresholds",
    "subsets": "category_sets",
    "leaves": "leaf_values",
    "gain": "column_gains",
}
_BLEND_TREES = {
    "base": "base_scores",
    "inputs": "split_inputs",
    "bounds": "split_bounds",
    "leaves": "leaf_values",
    "gains": "input_gains",
}


def model_state(kind: str, state: State) -> tuple[State | None, State]:
    """The fitted trees, and the rest."""
    if kind == "lightgbm":
        trees = {new: state["trees"][old] for old, new in _LIGHTGBM_TREES.items()}
        return trees | {"training_rows": state["training_rows"]}, {}
    if kind == "auto":
        trees = {}
        for name in state.keys() - {"panel"}:
            fitted = state[name].pop("trees")
            fitted["leaves"] = fitted["leaves"][..., : len(fitted["base"])]
            trees[name] = {new: fitted[old] for old, new in _BLEND_TREES.items()}
        return trees, state
    return None, state


def policy_state(kind: str, state: State) -> State:
    return state
