"""What the order of the labels says of the next one."""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.arrays import enlarged
from driftline.core.jit import kernel
from driftline.core.rows import Layout
from driftline.core.state import new_record
from driftline.features.history import DAY_CHANGE, DAY_LABEL, LAST_LABEL, RUN_LENGTH, SEASONS
from driftline.models.blend.buffer import MISSING, ReplayBuffer
from driftline.models.blend.member import Member, MemberSteps, write_classes

# Tuned on the streams of docs/benchmarks.md.
SHARE_RATES = (0.25, 0.03, 0.003)
PRIOR_DIVISOR = 5  # a share's prior is its rate over this
MAX_RUN = 63  # longer runs of one class count as this long
RUN_DECAY, RUN_PRIOR = 0.995, 0.5
ERROR_RATES = (1.0, 0.5, 0.1)


class LabelRuns(NamedTuple):
    shares: np.ndarray  # [SHARE_RATES, classes]
    lengths: np.ndarray  # a record for each length of run: how often it ended, and continued


class ClassSequence(Member):
    """Predicts by the classes' running shares, and by how often a run this long goes on."""

    name = "sequence"
    start_weights = (0.0,) * (len(SHARE_RATES) + 1)
    saved = ("runs",)

    def reset(self) -> None:
        lengths = np.tile(new_record(ended=0.0, continued=0.0), MAX_RUN + 1)
        self.runs = LabelRuns(np.zeros((len(SHARE_RATES), 0)), lengths)

    def grow(self, layout: Layout) -> None:
        shares = enlarged(self.runs.shares, (len(SHARE_RATES), layout.classes))
        self.runs = self.runs._replace(shares=shares)

    def run(self, steps: MemberSteps, buffer: ReplayBuffer) -> None:
        _follow_classes(self.runs, steps, self.first)


class NumberSequence(Member):
    """Predicts the booster's answer plus its running errors, and the last and seasonal labels."""

    name = "sequence"
    start_weights = (0.1,) + (0.0,) * (len(ERROR_RATES) + 2 * len(SEASONS))
    saved = ("errors",)

    def reset(self) -> None:
        self.errors = np.zeros(len(ERROR_RATES))

    def run(self, steps: MemberSteps, buffer: ReplayBuffer) -> None:
        _follow_numbers(self.errors, steps, self.first)


@kernel(lean=True)
def _follow_classes(runs: LabelRuns, steps: MemberSteps, first: int) -> None:
    shares, classes = runs.shares, runs.shares.shape[1]
    for i in range(len(steps.x)):
        label, last = steps.labels[i], steps.x[i, LAST_LABEL]
        run = runs.lengths[int(min(max(0.0, steps.x[i, RUN_LENGTH]), float(MAX_RUN)))]
        if np.isnan(label):
            for r in range(len(shares)):
                write_classes(steps, i, first + r, shares[r], SHARE_RATES[r] / PRIOR_DIVISOR)
            odds = (run.continued + RUN_PRIOR) / (run.ended + RUN_PRIOR) * max(classes - 1, 1)
            score = math.log(odds)
            for k in range(classes):
                steps.predictions[steps.slots[i], first + len(shares), k] = score * (k == last)
            continue
        # The tiny terms keep what decays from becoming a slow subnormal number.
        for r in range(len(shares)):
            for k in range(classes):
                share = shares[r, k] + SHARE_RATES[r] * ((k == label) - shares[r, k])
                shares[r, k] = share if share > 1e-9 else 0.0
        run.ended = run.ended * RUN_DECAY + ((label != last) + 1e-12)
        run.continued = run.continued * RUN_DECAY + ((label == last) + 1e-12)


@kernel(lean=True)
def _follow_numbers(errors: np.ndarray, steps: MemberSteps, first: int) -> None:
    for i in range(len(steps.x)):
        label, x, out = steps.labels[i], steps.x[i], steps.predictions[steps.slots[i], :, 0]
        fitted = out[0]  # the booster comes first
        if not np.isnan(label):
            for r in range(0 if np.isnan(fitted) else len(ERROR_RATES)):
                errors[r] += ERROR_RATES[r] * (label - fitted - errors[r])
            continue
        for r in range(len(ERROR_RATES)):
            out[first + r] = fitted + errors[r]
        at, (fast_error, _, slow_error) = first + len(ERROR_RATES), errors
        out[at] = last = x[LAST_LABEL] if x[LAST_LABEL] != MISSING else fitted
        for s in range(len(SEASONS)):
            then, change = x[DAY_LABEL + s], x[DAY_CHANGE + s]
            out[at + 1 + s] = then if then != MISSING else fitted + slow_error
            moved = last + change if change != MISSING else fitted + fast_error
            out[at + 1 + len(SEASONS) + s] = moved
