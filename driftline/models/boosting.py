"""Gradient-boosted trees, fitted by LightGBM (Ke et al., 2017) and served from flat arrays."""

import numpy as np

from driftline.core.settings import Count, NonNegative, Positive
from driftline.core.state import State, require
from driftline.models.base import Training, saved_array
from driftline.models.batch import ABSENT, BatchModel
from driftline.models.fitting import standardised
from driftline.models.flat_trees import FlatTrees, from_lightgbm, tree_answers

# Chosen by hand, as are the limits in `_boost`.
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
        y, weights, layout = training.rows.y, training.weights, self.layout
        if not layout.classes:
            # LightGBM holds labels as float32, which would flatten a small range far from zero.
            scaled, mean, spread = standardised(y, weights)
            self.trees = FlatTrees.constant(np.array([mean]))
            if layout.width:
                trees = self._boost(training, scaled, "l2", self.trees.base, np.zeros(1, int))
                self.trees = trees._replace(leaves=trees.leaves * spread)
            return
        present, codes = np.unique(y.astype(np.int64), return_inverse=True)
        base = np.full(layout.classes, ABSENT)
        if len(present) == 1 or not layout.width:
            base[present] = np.log(np.bincount(codes, weights) / weights.sum())
            self.trees = FlatTrees.constant(base, layout.width)
            return
        base[present] = 0
        objective, outputs = (
            ("binary", present[1:]) if len(present) == 2 else ("multiclass", present)
        )
        self.trees = self._boost(training, codes, objective, base, outputs)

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

    def _boost(
        self,
        training: Training,
        y: np.ndarray,
        objective: str,
        base: np.ndarray,
        outputs: np.ndarray,
    ) -> FlatTrees:
        """Fit on one thread, reproducibly."""
        import lightgbm

        width, rounds = self.layout.width, self.rounds
        params = {
            "objective": objective,
            "num_class": len(outputs),
            "num_leaves": max(self.leaves, 2),
            "learning_rate": self.learning_rate,
            "lambda_l2": self.l2,
            "seed": training.seed % 2**31,
            "num_threads": 1,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
            "metric": "none",
            "max_bin": int(np.clip(ALL_BINS // width, 31, 255)),
            "feature_fraction": float(np.clip(TREE_COLUMNS / width, 0.3, 1)),
            # LightGBM's own minimums suit thousands of rows, and leave a hundred nearly unsplit.
            "min_data_in_leaf": int(np.clip(len(y) // 20, 2, 20)),
            "min_data_per_group": int(np.clip(len(y) // 20, 2, 100)),
            "cat_smooth": float(np.clip(len(y) / 50, 1, 10)),
        }
        categorical = np.flatnonzero(self.layout.categorical).tolist()
        x, weights = training.rows.x, training.weights
        data = lightgbm.Dataset(
            x, y, weight=weights, categorical_feature=categorical, params=params
        )
        booster = lightgbm.Booster(params, data)
        if self.layout.classes:
            rounds = min(rounds, max(MAX_TREES // len(outputs), MIN_ROUNDS))
        for _ in range(rounds):
            if booster.update():  # no split is left to make
                break
        return from_lightgbm(booster.model_to_string(), base, outputs, width)
