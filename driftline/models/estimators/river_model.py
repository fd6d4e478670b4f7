"""A river estimator or pipeline as an online model."""

import copy
import math
from typing import Any

import numpy as np

from driftline.core.arrays import enlarged
from driftline.core.rows import CATEGORICAL, Layout, Rows
from driftline.core.state import require
from driftline.models.base import Training
from driftline.models.encoding import MAX_LEVELS
from driftline.models.estimators.wrapper import WrappedEstimator
from driftline.models.fitting import resample


class RiverModel(WrappedEstimator):
    """Gives it dicts with the real names and categories, leaving out what is missing.

    An estimator that cannot take text gets an indicator per category instead, and one that knows
    only two classes is set one against the rest when a third appears.
    """

    name = "river"
    online = True
    needs_fit = False
    saved = ("fitted", "takes_text", "levels", "totals", "count")

    def reset(self) -> None:
        from river import base

        super().reset()
        self.require_methods("learn_one", "predict_one")
        last = getattr(self.estimator, "_last_step", self.estimator)
        if isinstance(last, base.Classifier | base.Regressor):
            self.set_tasks(("classify",) if isinstance(last, base.Classifier) else ("regress",))
        self._is_binary = not getattr(last, "_multiclass", True)
        self.takes_text: bool | None = None  # unknown until a row with a category is learned
        self.levels = np.zeros(0, np.int64)  # per column, the categories learned
        self.totals = np.zeros(1)  # of the labels, in the shape of an answer
        self.count = 0

    def grow(self, layout: Layout) -> None:
        needs_multiclass = self._is_binary and self.layout.classes <= 2 < layout.classes
        super().grow(layout)
        self.levels = enlarged(self.levels, (layout.width,))
        self.totals = enlarged(self.totals, (layout.outputs,))
        if needs_multiclass:
            from river.multiclass import OneVsRestClassifier

            self.fitted = OneVsRestClassifier(copy.deepcopy(self.estimator))
        elif self.fitted is None:
            self.fitted = copy.deepcopy(self.estimator)

    def fit(self, training: Training) -> None:
        chosen = resample(training.weights, training.seed)
        self.run(training.rows, chosen, training.rows.y[chosen])

    def predict(self, x: np.ndarray) -> np.ndarray:
        rows = self.blank_rows(len(x))._replace(x=x)
        self.run(rows, rows.number, rows.y)
        return rows.answer

    def run(self, rows: Rows, slots: np.ndarray, labels: np.ndarray) -> None:
        classes = self._classes()
        steps = zip(slots.tolist(), rows.x[slots].tolist(), labels.tolist(), strict=True)
        for slot, cells, label in steps:
            if math.isnan(label):
                rows.answer[slot] = self._answer(cells, classes) or self._mean()
            else:
                self._learn(cells, classes[int(label)] if classes else label)
                self.totals[int(label) if classes else 0] += 1 if classes else label
                self.count += 1

    def check(self) -> None:
        require(hasattr(self.fitted, "learn_one"), "the estimator is missing")

    def _classes(self) -> list[Any]:
        """Each class as the estimator knows it. A binary one knows True and False."""
        labels = list(self.labels())
        if self._is_binary and 0 < len(labels) <= 2:
            return [labels[0] == 1, labels[0] != 1][: len(labels)]
        return labels

    def _mean(self) -> np.ndarray:
        if self.layout.classes:
            return (self.totals + 1) / (self.count + self.layout.classes)
        return self.totals / max(self.count, 1)

    def _answer(self, cells: list[float], classes: list[Any]) -> list[float] | None:
        try:
            row = self._row(cells, self.takes_text)
            answer = self._scores(row, classes) if classes else [self.fitted.predict_one(row)]
            total = sum(answer)
        except Exception as error:
            self.warn_once(error, "get the mean of the labels so far")
            return None
        if not math.isfinite(total) or (classes and total <= 0):
            return None
        return [score / total for score in answer] if classes else answer

    def _scores(self, row: dict[str, Any], classes: list[Any]) -> list[float]:
        try:
            scores = self.fitted.predict_proba_one(row)
        except (NotImplementedError, AttributeError):
            scores = {self.fitted.predict_one(row): 1.0}
        return [scores.get(label, 0.0) for label in classes]

    def _learn(self, cells: list[float], label: Any) -> None:
        if not self.takes_text:
            for column, kind in enumerate(self.layout.kinds):
                if kind == CATEGORICAL and cells[column] >= self.levels[column]:
                    self.levels[column] = min(cells[column] + 1, MAX_LEVELS)
            if self.takes_text is None and self.levels.any():
                as_text = self._accepts(cells, label, as_text=True)
                self.takes_text = as_text or not self._accepts(cells, label, as_text=False)
        try:
            self.fitted.learn_one(self._row(cells, self.takes_text), label)
        except Exception as error:
            self.warn_once(error, "are not learned")

    def _accepts(self, cells: list[float], label: Any, as_text: bool) -> bool:
        """Try a row on a throwaway copy: no river estimator declares whether it takes text."""
        trial, row = copy.deepcopy(self.fitted), self._row(cells, as_text)
        try:
            trial.learn_one(row, label)
            trial.predict_one(row)
        except Exception:
            return False
        return True

    def _row(self, cells: list[float], as_text: bool | None) -> dict[str, Any]:
        row: dict[str, Any] = {}
        for column, (name, cell) in enumerate(zip(self.layout.names, cells, strict=True)):
            if math.isnan(cell):
                continue
            if self.layout.kinds[column] != CATEGORICAL:
                row[name] = cell
            elif as_text:
                row[name] = self.category(column, cell)
            else:
                for code in range(self.levels[column]):
                    row[f"{name}={self.category(column, code)}"] = float(code == cell)
        return row
