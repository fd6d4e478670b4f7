"""What the blend asks of a member, and the steps that it hands over."""

import math
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import Layout
from driftline.core.state import Stateful

if TYPE_CHECKING:
    from driftline.models.blend.memory import Memory

# An unsigned index needs no test for wrapping, which would keep a loop from being vectorised.
Index = np.uint64


class Steps(NamedTuple):
    """Interleaved predictions and labels. Each member works through all of them in turn."""

    x: np.ndarray  # [steps, inputs] float32: the row's notes, then its columns
    labels: np.ndarray  # NaN where the step asks for a prediction
    known: np.ndarray  # how many labels came before the step
    slots: np.ndarray  # the row's place in `memo`
    memo: np.ndarray  # [rows, votes, outputs]: a vote is a log-probability, or the number
    classify: bool
    in_sequence: bool  # if false, a row leaves no trace for those after it


class Member(Stateful):
    """Writes its votes for a prediction into the memo, from row `first` on, and learns labels."""

    name: ClassVar[str]
    start_weights: ClassVar[tuple[float, ...]]  # one per vote, until the mixer knows better
    saved: ClassVar[tuple[str, ...]] = ("arrays",)
    arrays: Any

    def __init__(self, first: int, seed: int) -> None:
        self.first, self.seed, self.layout = first, seed, Layout()
        self.reset()

    def reset(self) -> None:
        """Create the arrays, for a layout without columns or classes."""

    def grow(self, layout: Layout) -> None:
        self.layout = layout

    def refresh(self, memory: "Memory") -> None:
        """Follow the memory's new scales and importances."""

    def for_peek(self) -> Self:
        """This member, or a copy if predicting changes it."""
        return self

    def run(self, steps: Steps, memory: "Memory") -> None:
        raise NotImplementedError


def widened(array: np.ndarray, shape: tuple[int, ...], fill: float = 0.0) -> np.ndarray:
    if array.shape == shape:
        return array
    wide = np.full(shape, fill, array.dtype)
    wide[tuple(map(slice, array.shape))] = array
    return wide


@kernel(inner=True)
def cast_vote(memo: np.ndarray, slot: int, row: int, tally: np.ndarray, doubt: float) -> None:
    """Write class tallies as log-probabilities, with `doubt` more spread over all the classes."""
    total, each = doubt, doubt / len(tally)
    for k in range(len(tally)):
        total += tally[k]
    least = math.log(each / total)
    for k in range(len(tally)):
        memo[slot, row, k] = math.log((tally[k] + each) / total) if tally[k] else least
