"""How the models that need dense, scaled numbers get them."""

import numpy as np

from driftline.core.dense import EQUALS, IS_MISSING, SCALED, Encoding, commonest
from driftline.core.rows import CATEGORICAL, NUMERIC, Layout
from driftline.models.base import Training
from driftline.models.batch import BatchModel

# Chosen by hand.
MAX_LEVELS = 64  # indicators for one column; rarer categories are all zeros
MAX_INDICATORS = 512  # for all columns together


def learn_encoding(training: Training, layout: Layout) -> Encoding:
    """Scale numbers, fill gaps with the mean, and give common categories and gaps an indicator.

    Hours and weekdays count as categories: their effect is seldom a straight line. What never
    varies in the training rows is left out.
    """
    discrete = sum(kind != NUMERIC for kind in layout.kinds)
    levels = int(np.clip(MAX_INDICATORS // max(discrete, 1), 2, MAX_LEVELS))
    entries = []
    for column, kind in enumerate(layout.kinds):
        known = ~np.isnan(training.rows.x[:, column])
        values = training.rows.x[known, column]
        if not len(values):
            continue
        if not known.all():
            entries.append((column, IS_MISSING, 0.0, 1.0, 1.0))
        if values.min() == values.max():
            continue
        if kind == NUMERIC:
            centre, scale = training.centre[column], training.scale[column] or 1.0
            mean = np.average(values, weights=training.weights[known])
            entries.append((column, SCALED, centre, scale, (mean - centre) / scale))
        else:
            codes = commonest(values, levels if kind == CATEGORICAL else MAX_LEVELS)
            entries += [(column, EQUALS, code, 1.0, 0.0) for code in codes]
    return Encoding.of(entries)


class DenseModel(BatchModel):
    """A model that reads rows through an encoding learned when it is fitted."""

    extrapolates = True

    def reset(self) -> None:
        super().reset()
        self.encoding = Encoding.of([])

    def encode_training(self, training: Training) -> np.ndarray:
        self.encoding = learn_encoding(training, self.layout)
        return self.encoding.apply(training.rows.x)

    def used_columns(self) -> np.ndarray:
        return np.isin(np.arange(self.layout.width), self.encoding.source)

    def check(self) -> None:
        super().check()
        self.encoding.check(self.layout)
