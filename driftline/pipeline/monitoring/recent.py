"""What the engine shows to its observers: the monitor, the timeline and the diagnostics."""

from typing import NamedTuple

import numpy as np

from driftline.core.rows import Layout, Rows


class RecentRows(NamedTuple):
    """Rows and labels since the last look, each after `row_store.HISTORY` older ones.

    The engine looks at each checkpoint and whenever events are read, so an observer's results must
    not depend on where looks fall: for an alarm, use only the rows and labels up to it.
    The layout and the serving model do not change within them.
    """

    layout: Layout
    served: Rows  # consecutive row numbers; the last `new_rows` are new
    new_rows: int
    labelled: Rows  # in order of arrival; the last `new_labels` are new
    new_labels: int
    serving_since: int  # the row at which the serving version took over
    used: np.ndarray  # a mask of the columns that it uses


def row_errors(rows: Rows, classes: int) -> np.ndarray:
    """1 for a wrong class and 0 for a right one, or the absolute error. NaN if not known."""
    distance = np.abs(rows.chosen - rows.y)
    return np.sign(distance) if classes else distance
