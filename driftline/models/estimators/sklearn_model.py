"""A scikit-learn estimator or pipeline as a model."""

from importlib.util import find_spec
from typing import Any, Literal, Self

import numpy as np

from driftline.core.arrays import enlarged
from driftline.core.dense import Encoding
from driftline.core.errors import SettingError
from driftline.core.rows import CATEGORICAL, Layout, Rows
from driftline.core.settings import NonNegativeInt
from driftline.core.state import require
from driftline.models.base import Training
from driftline.models.encoding import learn_encoding
from driftline.models.estimators.wrapper import WrappedEstimator
from driftline.models.fitting import mean_answer, resample

KEPT_BITS = 30  # of an answer: the last ones vary with the size of the batch that BLAS is given


class SklearnModel(WrappedEstimator):
    """With `partial_fit_every`, it also learns between retrainings, from that many labels at once.

    `input` is `dense` for scaled numbers with nothing missing, or `frame` for a pandas data frame
    with the real names and categories. `auto` gives a frame to whatever encodes columns itself.
    """

    name = "sklearn"
    saved = ("fitted", "encoding", "width", "present", "prior", "backlog")
    resizable = ("encoding", "present", "prior", "backlog")

    input: Literal["auto", "dense", "frame"] = "auto"
    partial_fit_every: NonNegativeInt = 0

    def reset(self) -> None:
        super().reset()
        self.require_methods("fit", "predict", *["partial_fit"] * bool(self.partial_fit_every))
        self.set_tasks(_tasks(self.estimator))
        self._takes_frame = self.input == "frame" or (
            self.input == "auto" and _encodes_columns(self.estimator)
        )
        if self._takes_frame and not find_spec("pandas"):
            raise SettingError("this estimator is given data frames, so install pandas")
        self.encoding = Encoding.of([])
        self.width = 0  # the columns that it was fitted on
        self.present = np.zeros(0, np.int64)  # the classes, in the estimator's order
        self.prior = np.zeros(1)
        self.backlog = np.zeros((0, 1))  # the label and cells of rows that await `partial_fit`

    def fit(self, training: Training) -> None:
        rows, self.width = training.rows, self.layout.width
        self.prior = mean_answer(training, self.layout.classes)
        self.backlog = np.zeros((0, 1 + self.width))
        if not self._takes_frame:
            self.encoding = learn_encoding(training, self.layout)
        fitted, options = _seeded_clone(self.estimator, training.seed), {}
        if np.ptp(training.weights) > 0:
            if keyword := _weight_keyword(fitted):
                options[keyword] = training.weights
            else:
                rows = rows.take(resample(training.weights, training.seed))
        targets = self._targets(rows.y)
        if self.layout.classes:
            self.present = rows.y[np.unique(targets, return_index=True)[1]].astype(np.int64)
        fitted.fit(self._inputs(rows.x), targets, **options)
        self.fitted = fitted
        self._answers(rows.x[-1:])  # one that cannot answer at all fails its fit

    def predict(self, x: np.ndarray) -> np.ndarray:
        try:
            return self._answers(x)
        except Exception as error:
            if len(x) > 1:
                return np.concatenate([self.predict(half) for half in np.array_split(x, 2)])
            self.warn_once(error, "get the mean of the training labels")
            return np.tile(enlarged(self.prior, (self.layout.outputs,)), (len(x), 1))

    def run(self, rows: Rows, slots: np.ndarray, labels: np.ndarray) -> None:
        start = 0
        if self.partial_fit_every:
            usable = np.isin(labels, self.present) if self.layout.classes else ~np.isnan(labels)
            steps = np.flatnonzero(usable)
            while len(steps):
                taken, steps = np.split(steps, [self.partial_fit_every - len(self.backlog)])
                super().run(rows, slots[start : taken[-1]], labels[start : taken[-1]])
                self._learn(np.column_stack([labels[taken], rows.x[slots[taken], : self.width]]))
                start = taken[-1]
        super().run(rows, slots[start:], labels[start:])

    def rival_answers(self, rows: Rows) -> np.ndarray:
        return rows.answer if self.partial_fit_every else self.predict(rows.x)

    def succeed(self, previous: Self, unseen: Rows) -> None:
        self.run(unseen, np.arange(unseen.size), unseen.y)

    def check(self) -> None:
        require(0 <= self.width <= self.layout.width, "the estimator has too many columns")
        require(len(self.backlog) < max(self.partial_fit_every, 1), "too many labels wait")
        self.encoding.check(Layout.numeric(self.width))

    def _learn(self, labelled: np.ndarray) -> None:
        self.backlog = np.concatenate([self.backlog, labelled])
        if len(self.backlog) == self.partial_fit_every:
            batch, self.backlog = self.backlog, self.backlog[:0]
            try:
                self.fitted.partial_fit(
                    self._inputs(batch[:, 1:].copy()), self._targets(batch[:, 0])
                )
            except Exception as error:
                self.warn_once(error, "are not learned until the next retraining")

    def _answers(self, x: np.ndarray) -> np.ndarray:
        inputs, answers = self._inputs(x), np.zeros((len(x), self.layout.outputs))
        if self.layout.classes:
            answers[:, self.present] = self._probabilities(inputs)
        else:
            answers[:, 0] = np.ravel(self.fitted.predict(inputs))
        if not np.isfinite(answers).all():
            raise ValueError("the answer is not finite")
        fractions, exponents = np.frexp(answers)
        return np.ldexp(np.round(fractions * 2**KEPT_BITS), exponents - KEPT_BITS)

    def _probabilities(self, inputs: Any) -> np.ndarray:
        from scipy.special import softmax

        if hasattr(self.fitted, "predict_proba"):
            return self.fitted.predict_proba(inputs)
        is_pairwise = getattr(self.fitted, "decision_function_shape", None) == "ovo"
        if hasattr(self.fitted, "decision_function") and not is_pairwise:
            scores = self.fitted.decision_function(inputs)
            return softmax(np.column_stack([-scores, scores]) if scores.ndim == 1 else scores, 1)
        return np.ravel(self.fitted.predict(inputs))[:, None] == self._targets(self.present)

    def _inputs(self, x: np.ndarray) -> Any:
        if not self._takes_frame:
            return self.encoding.apply(x)
        import pandas

        columns: dict[str, Any] = {}
        for column, name in enumerate(self.layout.names[: self.width]):
            columns[name] = cells = x[:, column]
            if self.layout.kinds[column] == CATEGORICAL:
                texts = [self.category(column, code) if code == code else code for code in cells]
                columns[name] = pandas.Series(texts, dtype=object)
        return pandas.DataFrame(columns)

    def _targets(self, y: np.ndarray) -> np.ndarray:
        """The user's own labels, which settings such as `class_weight` name."""
        if not self.layout.classes:
            return y
        labels = np.array(self.labels()[: len(self.prior)])
        is_fractional = labels.dtype.kind == "f" and (labels % 1).any()
        return (labels.astype(str) if is_fractional else labels)[y.astype(np.int64)]


def _tasks(estimator: Any) -> tuple[str, ...]:
    from sklearn.base import is_classifier, is_regressor

    if not hasattr(estimator, "__sklearn_tags__"):
        return ("classify",) if hasattr(estimator, "predict_proba") else ("classify", "regress")
    if is_classifier(estimator) or is_regressor(estimator):
        return ("classify",) if is_classifier(estimator) else ("regress",)
    raise SettingError(f"{type(estimator).__name__} is neither a classifier nor a regressor")


def _parameters(estimator: Any) -> dict[str, Any]:
    return estimator.get_params() if hasattr(estimator, "get_params") else {}


def _encodes_columns(estimator: Any) -> bool:
    from sklearn.compose import ColumnTransformer
    from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

    encoders = (ColumnTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder)
    return any(isinstance(part, encoders) for part in _parameters(estimator).values())


def _seeded_clone(estimator: Any, seed: int) -> Any:
    from sklearn.base import clone

    seeded = clone(estimator, safe=False)
    for name, value in _parameters(seeded).items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            seeded.set_params(**{name: seed % 2**31})
    return seeded


def _weight_keyword(estimator: Any) -> str | None:
    """The argument of `fit` that takes the rows' weights, if there is one."""
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        keyword = _weight_keyword(last)
        return keyword and f"{name}__{keyword}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
