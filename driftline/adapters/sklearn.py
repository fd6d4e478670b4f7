"""The engine as a scikit-learn estimator."""

import copy
from typing import Any, ClassVar, Self

import numpy as np
from narwhals.dependencies import is_into_dataframe
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from driftline.inputs.tables import as_table, sliced
from driftline.pipeline.output import Predictions
from driftline.pipeline.stealthy import Stealthy

# Rows are predicted a piece ahead of their labels, as `predict` will be. Otherwise the model
# would learn to lean on the label just before.
PIECES, LEAST_PIECE, LARGEST_PIECE = 10, 32, 1_000


class _Wrapper(BaseEstimator):
    _task: ClassVar[str]

    def __init__(
        self,
        model: Any = "auto",
        detector: Any = "auto",
        policy: Any = "auto",
        options: dict[str, Any] | None = None,
    ) -> None:
        self.model, self.detector, self.policy, self.options = model, detector, policy, options

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        # joblib may hand the arrays back as read-only maps, and the engine writes to them.
        super().__setstate__(copy.deepcopy(state))

    def fit(self, X: Any, y: Any) -> Self:
        """Start a new stream with these rows, oldest first, and end with a fit on the latest."""
        self._learn(X, y, is_first=True)
        if self.stealthy_.engine.parts.model.needs_fit:
            self.stealthy_.request_fit()
        return self

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Continue the stream. The engine decides when to retrain."""
        self._learn(X, y, is_first=not hasattr(self, "stealthy_"))
        return self

    def _checked_labels(self, y: np.ndarray) -> np.ndarray:
        return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")

    def _learn(self, X: Any, y: Any, is_first: bool) -> None:
        y = self._checked_labels(column_or_1d(y, warn=True))
        columns = self._columns(X, is_first)
        check_consistent_length(next(iter(columns.values())), y)
        if is_first:
            options = {**(self.options or {}), "task": self._task}
            self.stealthy_ = Stealthy(self.model, self.detector, self.policy, **options)
        size = int(np.clip(len(y) // PIECES, LEAST_PIECE, LARGEST_PIECE))
        for start in range(0, len(y), size):
            piece, first = slice(start, start + size), self.stealthy_.engine.rows
            ids = range(first, first + len(y[piece]))
            self.stealthy_.process(sliced(columns, piece), ids, ids, y[piece])

    def _answers(self, X: Any) -> Predictions:
        check_is_fitted(self, "stealthy_")
        columns = self._columns(X, is_first=False)
        with self.stealthy_.guard:  # scikit-learn demands that no answer depends on the other rows
            engine = self.stealthy_.engine
            return engine.peek(engine.converter.preview(columns), in_sequence=False)

    def _columns(self, X: Any, is_first: bool) -> dict[str, Any]:
        """A data frame keeps its text and times. Columns go by position, as in scikit-learn."""
        is_frame = is_into_dataframe(X)
        X = validate_data(
            self, X, reset=is_first, skip_check_array=is_frame, ensure_all_finite="allow-nan"
        )
        columns: Any = as_table(X)
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(len(columns))])
        return dict(zip(names, columns.values(), strict=True))


class StealthyClassifier(ClassifierMixin, _Wrapper):
    """A classifier that detects drift and retrains. `options` are those of `Stealthy`."""

    _task = "classify"

    def fit(self, X: Any, y: Any) -> Self:
        self._declared: list[Any] = []
        return super().fit(X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """`classes` gives `predict_proba` its columns in advance; others may still appear."""
        self._declared = getattr(self, "_declared", []) if classes is None else list(classes)
        return super().partial_fit(X, y)

    @property
    def classes_(self) -> np.ndarray:
        check_is_fitted(self, "stealthy_")
        return np.unique([*self._declared, *self.stealthy_.classes])

    def predict(self, X: Any) -> np.ndarray:
        return np.array(self._answers(X).prediction)

    def predict_proba(self, X: Any) -> np.ndarray:
        answers, classes = self._answers(X), self.classes_
        probabilities = np.zeros((len(answers), len(classes)))
        probabilities[:, np.searchsorted(classes, answers.classes)] = answers.probabilities
        return probabilities

    def _checked_labels(self, y: np.ndarray) -> np.ndarray:
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        return y


class StealthyRegressor(RegressorMixin, _Wrapper):
    """A regressor that detects drift and retrains. `options` are those of `Stealthy`."""

    _task = "regress"

    def predict(self, X: Any) -> np.ndarray:
        return self._answers(X).served.chosen
