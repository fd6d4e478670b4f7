"""Labels: whether they are classes or quantities, and the classes' codes and spellings."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from driftline.core.errors import RowError, SettingError
from driftline.core.limits import MAX_CLASSES, MAX_MAGNITUDE
from driftline.core.options import Options
from driftline.core.state import require, require_within
from driftline.inputs.values import BadValue, as_key, as_number, plain
from driftline.state import schema

_FEW = 64


class Targets:
    """A class gets an index when its label is read, and a code only when the engine learns it.

    So a label that waits for its row tells the model nothing, not even that its class exists.
    """

    def __init__(self, options: Options, tasks: tuple[str, ...]) -> None:
        self._options, self._tasks = options, tasks
        self.task: Any = tasks[0] if len(tasks) == 1 else options.task
        self._guessed = self.task == "auto"  # rather than stated
        self.spellings: list[Any] = []  # by index
        self.codes = np.zeros(0, np.int64)  # by index; -1 until learned
        self.classes: list[Any] = []  # spellings by code
        self._indexes: dict[Any, int] = {}  # by key
        self._by_label: dict[Any, float] = {}  # the same, by the labels as they were given

    def encode(self, labels: np.ndarray | list[Any]) -> tuple[np.ndarray, list[RowError]]:
        """Class indexes or quantities, NaN for a missing or rejected label. See `roll_back`."""
        if type(labels) is list and self._by_label:
            try:
                return np.array([self._by_label[label] for label in labels], np.float64), []
            except (KeyError, TypeError):
                pass
        if self.task == "auto":
            self.task = _guess_task(labels)
        if isinstance(labels, np.ndarray):
            if self.task == "regress":
                finite = np.where(np.isfinite(labels), labels.astype(np.float64), np.nan)
                return finite.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE), []
            if (indexes := self._whole_number_indexes(labels)) is not None:
                return indexes, []
            labels = labels.tolist()
        convert = self._quantity if self.task == "regress" else self._index
        try:
            numbers = {label: _unless_missing(convert, label) for label in dict.fromkeys(labels)}
            if self.task == "classify":
                self._by_label |= {label: at for label, at in numbers.items() if at == at}
            return np.fromiter(map(numbers.__getitem__, labels), np.float64, len(labels)), []
        except (BadValue, TypeError):  # go one by one, to name each bad label
            encoded, rejected = np.full(len(labels), np.nan), []
        for index, label in enumerate(labels):
            try:
                encoded[index] = _unless_missing(convert, label)
            except BadValue as error:
                field = self._options.target or "label"
                rejected.append(RowError(index, field, str(error), is_label=True))
        return encoded, rejected

    def mark(self) -> tuple[str, int]:
        return self.task, len(self.spellings)

    def roll_back(self, mark: tuple[str, int]) -> None:
        self.task, count = mark
        self.spellings, self.codes = self.spellings[:count], self.codes[:count]
        self._reindex()

    def learn_class(self, index: int) -> None:
        self.codes[index] = len(self.classes)
        self.classes = [*self.classes, self.spellings[index]]

    def positive(self, classes: list[Any]) -> int | None:
        """The place of the positive class, if there are two or one is named."""
        keys = [as_key(spelling) for spelling in classes]
        if self._options.positive is not None:
            named = as_key(self._options.positive)
            return keys.index(named) if named in keys else None
        return keys.index(max(keys, key=sort_order)) if len(keys) == 2 else None

    def learned_indexes(self) -> np.ndarray:
        """The index of each class code."""
        learned = np.flatnonzero(self.codes >= 0)
        return learned[np.argsort(self.codes[learned])]

    def save(self) -> schema.Classes:
        return {"task": self.task, "labels": self.spellings, "codes": self.codes.tolist()}

    def load(self, saved: schema.Classes, has_labels: bool) -> None:
        """The saved task holds once there are labels; until then the options decide."""
        if not has_labels:
            return
        task = saved["task"]
        if self._options.task not in ("auto", task):
            raise SettingError(
                f"task cannot change from {task} to {self._options.task}: labels have been "
                f"stored as {'classes' if task == 'classify' else 'numbers'}; begin a new state"
            )
        if task not in self._tasks:
            raise SettingError(f"this model cannot {task}; it can only {self._tasks[0]}")
        self.task, self.spellings = task, saved["labels"]
        self.codes = np.array(saved["codes"], np.int64)
        require(len(self.codes) == len(self.spellings), "the classes are uneven")
        require((task == "classify") == bool(self.spellings), "the task is mixed")
        self._reindex()

    def _reindex(self) -> None:
        self._by_label = {}
        learned = self.learned_indexes()
        require_within(self.codes, -1, len(learned), "a class code")
        self.classes = [self.spellings[i] for i in learned]
        self._indexes = {as_key(label): index for index, label in enumerate(self.spellings)}

    def _whole_number_indexes(self, labels: np.ndarray) -> np.ndarray | None:
        """A table lookup for the usual array of a few small whole numbers."""
        if labels.dtype.kind != "i" or not len(labels) or labels.min() < 0 or labels.max() >= _FEW:
            return None
        present = np.flatnonzero(np.bincount(labels)).tolist()
        if len(self.spellings) + len(present) > MAX_CLASSES:
            return None
        table = np.empty(_FEW)
        for label in sorted(present, key=lambda label: int(np.argmax(labels == label))):
            table[label] = self._index(label)
        return table[labels]

    def _quantity(self, label: Any) -> float:
        number = as_number(label)
        return (
            min(max(number, -MAX_MAGNITUDE), MAX_MAGNITUDE) if math.isfinite(number) else math.nan
        )

    def _index(self, label: Any) -> float:
        key = as_key(label)
        if key not in self._indexes:
            if self._guessed and _is_fraction(label):
                raise BadValue(
                    f"{label} is a quantity, but the first labels were taken for classes; "
                    "set task to regress or classify"
                )
            if len(self.spellings) == MAX_CLASSES:
                raise BadValue(
                    f"more classes than the limit of {MAX_CLASSES:,}; "
                    "if the labels are quantities, set task to regress"
                )
            self._indexes[key] = len(self.spellings)
            self.spellings.append(label)
            self.codes = np.append(self.codes, -1)
        return self._indexes[key]


def sort_order(label: Any) -> tuple[bool, float, str]:
    """Numbers by value, then text."""
    key = as_key(label)
    try:
        return False, float(key), ""
    except ValueError:
        return True, 0.0, key.casefold()


def _unless_missing(convert: Callable[[Any], float], label: Any) -> float:
    value = plain(label)
    return math.nan if value is None else convert(value)


def _is_fraction(label: Any) -> bool:
    return isinstance(label, float) and not label.is_integer()


def _guess_task(labels: np.ndarray | list[Any]) -> str:
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "biu":
        labels = labels[:1]
    distinct = np.unique(labels) if isinstance(labels, np.ndarray) else labels
    values = [value for value in map(plain, distinct) if isinstance(value, str | int | float)]
    if not values:
        return "auto"
    return "regress" if any(map(_is_fraction, values)) else "classify"
