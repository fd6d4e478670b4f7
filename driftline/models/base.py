"""What the engine asks of a model."""

from typing import ClassVar, NamedTuple, Self

import numpy as np

from driftline.core.component import Component
from driftline.core.rows import Layout, Rows
from driftline.core.sample import Sample
from driftline.core.state import State, require


class Training(NamedTuple):
    """One fit's input. The rows are labelled, in the order in which their labels arrived."""

    rows: Rows
    weights: np.ndarray  # positive, with mean 1
    centre: np.ndarray  # the normaliser, for models that need one: (x - centre) / scale
    scale: np.ndarray
    seed: int


class Model(Component):
    """A batch model supplies `fit` and `predict`; an online one `predict` and `run`.

    A retraining makes a fresh model, and calls `grow` and `fit` on it, perhaps in another thread.
    If it passes its check, the engine calls `grow` again, then `succeed`, and it serves.
    An answer depends on its own row only, to the last bit, so BLAS must not compute it.
    """

    online: ClassVar[bool] = False  # learns from each label, and serves from the first
    needs_fit: ClassVar[bool] = True  # has parts that only `fit` trains
    adapts: ClassVar[bool] = False  # replaces its own outdated parts
    # A model may write both of these when predicting; they are NaN where it did not.
    member_count: ClassVar[int] = 0  # each as wide as an answer, kept until the label is learned
    history_width: ClassVar[int] = 0  # single numbers, kept with the row for fits too
    # Whether it gets history features though no entity was named. They are further columns,
    # unless it has a `long_memory`: then it reads `Rows.entity_features`, and has `fit_long`.
    takes_histories: ClassVar[bool] = False
    extrapolates: ClassVar[bool] = False  # so it gets no feature that can grow without bound
    long_memory: ClassVar[bool] = False
    tasks: ClassVar[tuple[str, ...]] = ("classify", "regress")

    def reset(self) -> None:
        self.layout = Layout()
        self.seed = 0

    def start(self, layout: Layout, seed: int) -> Self:
        """Prepare a fresh model to learn, to be fitted or to be restored."""
        self.seed = seed
        self.grow(layout)
        return self

    def blank_rows(self, size: int = 0) -> Rows:
        """Rows with room for this model's answers, member predictions and history features."""
        rows = Rows.blank(size, self.layout, self.member_count, self.history_width)
        scores = np.full((size, self.score_width(self.layout)), np.nan, np.float32)
        return rows._replace(model_scores=scores)

    def score_width(self, layout: Layout) -> int:
        """Of `Rows.model_scores`."""
        return 0

    def grow(self, layout: Layout) -> None:
        """Make room for the columns and classes so far. There may be just one class."""
        self.layout = layout

    def fit(self, training: Training) -> None:
        """Train a fresh model. Some classes may be absent from the rows."""
        self._learn_all(training.rows)

    def fit_long(self, kept: list[Sample], serving: Self) -> None:
        """After `fit` and the check, now and then: train on the long memory too."""

    def long_fit_due(self, fitted_at: int) -> float:
        """The count of labels at which `fit_long` is next wanted, given that at the last.

        For a model without a long memory: at which to try again whether histories help it.
        """
        return 3.0 * fitted_at

    def load_long_kernels(self, rows: Rows) -> None:
        """Load what will serve after `fit_long`, so that no real row has to wait for it."""

    def predict(self, x: np.ndarray) -> np.ndarray:
        """[rows, layout.outputs] of class probabilities, or the number. Changes nothing."""
        raise NotImplementedError

    def run(self, rows: Rows, slots: np.ndarray, labels: np.ndarray) -> None:
        """Work through interleaved steps, each on the row `slots[i]`.

        Where `labels[i]` is NaN, write the row's `answer`, `member_predictions` and
        `history_features`; elsewhere learn the label. `rows.y` is not for reading here.
        """
        asked = slots[np.isnan(labels)]
        if len(asked):
            rows.answer[asked] = self.predict(rows.x[asked])

    def peek(self, rows: Rows, in_sequence: bool) -> None:
        """Write the `answer` that `run` would give these next rows of the stream. Changes nothing.

        Unless `in_sequence`, each row is answered as if it alone came next.
        """
        rows.answer[:] = self.predict(rows.x)

    def fitted_trees(self) -> State | None:
        """Fitted trees as docs/state.md lays them out, which outlive a change of `revision`.

        `state` leaves them out, and `restore` is called after `set_fitted_trees`.
        """
        return None

    def set_fitted_trees(self, trees: State) -> None:
        """Make a started model as it would be right after the fit that gave these trees."""

    def checked_answers(self, rows: Rows) -> np.ndarray:
        """As a candidate: answer labelled rows that the fit did not see. Changes nothing."""
        return self.predict(rows.x)

    def rival_answers(self, rows: Rows) -> np.ndarray:
        """As the serving model: the answers that a candidate must match on those rows."""
        return rows.answer if self.online else self.predict(rows.x)

    def succeed(self, previous: Self, unseen: Rows) -> None:
        """Take over. `unseen` has the labels that came after the training rows.

        `previous` is kept for a rollback, which calls `succeed` on it in turn.
        """
        if self.online and unseen.size:
            self._learn_all(unseen)

    def used_columns(self) -> np.ndarray:
        """A mask of the columns that can change an answer; drift elsewhere needs no retraining."""
        return np.ones(self.layout.width, bool)

    def _learn_all(self, rows: Rows) -> None:
        blank = np.full((rows.size, self.member_count, self.layout.outputs), np.nan, np.float32)
        self.run(rows._replace(member_predictions=blank), np.arange(rows.size), rows.y)


def saved_array(trees: State, key: str, dtype: type, ndim: int = 1) -> np.ndarray:
    """One array of `fitted_trees`, of the type that the kernels expect."""
    array = trees.get(key)
    is_sound = isinstance(array, np.ndarray) and array.dtype == dtype and array.ndim == ndim
    require(is_sound, f"the trees' {key} is missing or has the wrong type")
    return np.require(trees[key], requirements=["C", "W"])
