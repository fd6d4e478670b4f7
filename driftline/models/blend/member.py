"""What the blend asks of a member, and the steps that it hands over."""

import math
from collections.abc import Iterator
from typing import ClassVar, NamedTuple, Self

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import Layout, Rows
from driftline.core.state import Stateful
from driftline.features.history import HISTORY_WIDTH
from driftline.models.blend.buffer import ReplayBuffer, gather

# An unsigned index needs no test for wrapping, which would keep a loop from being vectorised.
Index = np.uint64


class MemberSteps(NamedTuple):
    """Interleaved predictions and labels. Each member works through all of them in turn."""

    x: np.ndarray  # [steps, inputs] float32
    labels: np.ndarray  # NaN where the step asks for a prediction
    known: np.ndarray  # how many labels came before the step
    slots: np.ndarray  # the row's place in `predictions`
    predictions: np.ndarray  # [rows, predictions, outputs]: log-probabilities, or the number
    classify: bool
    in_sequence: bool  # if false, a row leaves no trace for those after it


class Member(Stateful):
    """Learns labels, and writes a row's predictions from place `first` on."""

    name: ClassVar[str]
    # One per prediction, until the mixer knows better. Tuned on the streams of docs/benchmarks.md.
    start_weights: ClassVar[tuple[float, ...]]

    def __init__(self, first: int, seed: int) -> None:
        self.first, self.seed, self.layout = first, seed, Layout()
        self.reset()

    def reset(self) -> None:
        """Create the arrays, for a layout without columns or classes."""

    def grow(self, layout: Layout) -> None:
        self.layout = layout

    def refresh(self, buffer: ReplayBuffer) -> None:
        """Follow the buffer's new scales and importances."""

    def for_peek(self) -> Self:
        """This member, or a copy if predicting changes it."""
        return self

    def run(self, steps: MemberSteps, buffer: ReplayBuffer) -> None:
        raise NotImplementedError


def up_to_every(every: int, known: int, labels: np.ndarray) -> Iterator[tuple[slice, bool]]:
    """Runs of steps, and whether each ends where the count of labels is a multiple of `every`."""
    start, first = 0, every - known % every
    if first <= len(labels):
        for last in np.flatnonzero(labels == labels)[first - 1 :: every].tolist():
            yield slice(start, start := last + 1), True
    if start < len(labels):
        yield slice(start, None), False


def inputs_of(rows: Rows, slots: np.ndarray) -> np.ndarray:
    x = np.empty((len(slots), HISTORY_WIDTH + rows.x.shape[1]), np.float32)
    gather(rows.history_features, rows.x, slots, x)
    return x


@kernel(inner=True)
def follows_its_prediction(steps: MemberSteps, i: int) -> bool:
    """Whether the step before predicted this row, so that its work can be used again."""
    return i > 0 and steps.slots[i] == steps.slots[i - 1] and np.isnan(steps.labels[i - 1])


@kernel(inner=True)
def write_classes(steps: MemberSteps, i: int, at: int, counts: np.ndarray, prior: float) -> None:
    """Write class counts as log-probabilities, with `prior` more spread over all the classes."""
    slot, total, each = steps.slots[i], prior, prior / len(counts)
    for k in range(len(counts)):
        total += counts[k]
    least = math.log(each / total)
    for k in range(len(counts)):
        steps.predictions[slot, at, k] = (
            math.log((counts[k] + each) / total) if counts[k] else least
        )
