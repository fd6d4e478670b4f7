"""Gradient-boosted trees, fitted by LightGBM (Ke et al., 2017) and served from flat arrays."""

from typing import Any

import numpy as np

from driftline.core.rows import Layout
from driftline.core.settings import Count, NonNegative, Positive
from driftline.core.state import State, require
from driftline.models.base import Training, saved_array
from driftline.models.batch import BatchModel
from driftline.models.fitting import standardised
from driftline.models.flat_trees import FlatTrees, from_lightgbm, tree_answers
from driftline.models.scores import ABSENT

MAX_TREES = 4_000  # a round costs a tree per class, so many classes get fewer rounds
MIN_ROUNDS = 10
ALL_BINS, TREE_COLUMNS = 3_000, 30  # wider rows get coarser bins, and each tree a share of them


class LightGBM(BatchModel):
    name = "lightgbm"
    library = "lightgbm"

    rounds: Count = 100
    leaves: Count = 31
    learning_rate: Positive = 0.1
    l2: NonNegative = 1.0

    def reset(self) -> None:
        super().reset()
        self.trees = FlatTrees.constant(np.zeros(1))

    def train(self, training: Training) -> None:
        width = max(self.layout.width, 1)
        self.trees = fit_trees(
            training.rows.x,
            training.rows.y,
            training.weights,
            self.layout,
            rounds=self.rounds,
            num_leaves=max(self.leaves, 2),
            learning_rate=self.learning_rate,
            lambda_l2=self.l2,
            max_bin=int(np.clip(ALL_BINS // width, 31, 255)),
            feature_fraction=float(np.clip(TREE_COLUMNS / width, 0.3, 1)),
            seed=training.seed % 2**31,
        )

    def answer(self, x: np.ndarray, answers: np.ndarray) -> None:
        tree_answers(self.trees, x, self.layout.classes > 0, answers)

    def used_columns(self) -> np.ndarray:
        return np.isin(np.arange(self.layout.width), np.flatnonzero(self.trees.gain))

    def fitted_trees(self) -> State:
        return {
            "training_rows": self.training_rows,
            "base_scores": self.trees.base,
            "tree_roots": self.trees.roots,
            "splits": self.trees.splits,
            "split_thresholds": self.trees.thresholds,
            "category_sets": self.trees.subsets,
            "leaf_values": self.trees.leaves,
            "column_gains": self.trees.gain,
        }

    def set_fitted_trees(self, trees: State) -> None:
        require(isinstance(trees.get("training_rows"), int), "the trees' training_rows is missing")
        self.training_rows = trees["training_rows"]
        self.trees = FlatTrees(
            base=saved_array(trees, "base_scores", np.float64),
            roots=saved_array(trees, "tree_roots", np.int32, 2),
            splits=saved_array(trees, "splits", np.int32, 2),
            thresholds=saved_array(trees, "split_thresholds", np.float64),
            subsets=saved_array(trees, "category_sets", np.uint32),
            leaves=saved_array(trees, "leaf_values", np.float64),
            gain=saved_array(trees, "column_gains", np.float64),
        )
        self.check()
        self.trees.check(self.layout)


def fit_trees(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, layout: Layout, rounds: int, **params: Any
) -> FlatTrees:
    """Fit on one thread, reproducibly. `params` are LightGBM's own, and override ours."""
    if not layout.classes:
        # LightGBM holds labels as float32, which would flatten a small range far from zero.
        scaled, mean, spread = standardised(y, weights)
        base = np.array([mean])
        if not layout.width:
            return FlatTrees.constant(base)
        text = _boost(x, scaled, weights, layout, rounds, {"objective": "l2"} | params)
        trees = from_lightgbm(text, base, np.zeros(1, int), layout.width)
        return trees._replace(leaves=trees.leaves * spread)

    present, codes = np.unique(y.astype(np.int64), return_inverse=True)
    base = np.full(layout.classes, ABSENT)
    if len(present) == 1 or not layout.width:
        base[present] = np.log(np.bincount(codes, weights) / weights.sum())
        return FlatTrees.constant(base, layout.width)
    base[present] = 0
    outputs = present[1:] if len(present) == 2 else present
    task = {"objective": "multiclass" if len(outputs) > 1 else "binary", "num_class": len(outputs)}
    rounds = min(rounds, max(MAX_TREES // len(outputs), MIN_ROUNDS))
    text = _boost(x, codes, weights, layout, rounds, task | params)
    return from_lightgbm(text, base, outputs, layout.width)


def _boost(
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    layout: Layout,
    rounds: int,
    params: dict[str, Any],
) -> str:
    import lightgbm

    params = {
        "num_threads": 1,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
        "metric": "none",
        # LightGBM's own minimums suit thousands of rows, and leave a hundred nearly unsplit.
        "min_data_in_leaf": int(np.clip(len(y) // 20, 2, 20)),
        "min_data_per_group": int(np.clip(len(y) // 20, 2, 100)),
        "cat_smooth": float(np.clip(len(y) / 50, 1, 10)),
        **params,
    }
    categorical = np.flatnonzero(layout.categorical).tolist()
    data = lightgbm.Dataset(x, y, weight=weights, categorical_feature=categorical, params=params)
    booster = lightgbm.Booster(params, data)
    for _ in range(rounds):
        if booster.update():  # no split is left to make
            break
    return booster.model_to_string()
