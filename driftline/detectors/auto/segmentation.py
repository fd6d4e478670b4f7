"""The channels and test of `auto_features`, applied to a whole table by binary segmentation."""

import numpy as np

from driftline.detectors.auto.channels import BLOCK, measure, score_block
from driftline.detectors.auto.g_test import g_statistics
from driftline.detectors.auto.scanner import BlockScanner

_LEAST_STRENGTH = 0.3  # chosen by hand; a part is not split further below this


def change_strengths(scanner: BlockScanner, rows: np.ndarray) -> np.ndarray:
    """Per row, the statistic for a change there, over its threshold. `scanner` is used up."""
    strengths, blocks = np.zeros(len(rows)), len(rows) // BLOCK
    if blocks < 2:
        return strengths
    scoring, windows = scanner.scoring, scanner.windows
    scoring.calibrate(rows)
    measure(scoring, rows, windows.dispersion, windows.short_inflation)
    limits = windows.thresholds * windows.dispersion * windows.short_inflation
    totals = np.zeros((blocks + 1, scoring.channels))
    for block in range(blocks):
        score_block(scoring, rows[block * BLOCK : (block + 1) * BLOCK], 1, totals[block + 1])
    np.cumsum(totals, axis=0, out=totals)
    parts = [(0, blocks)]
    while parts:
        start, stop = parts.pop()
        sums, size = totals[start : stop + 1] - totals[start], (stop - start) * BLOCK
        splits = [
            (g_statistics(sums[early], early * BLOCK, sums[-1], size) / limits).max()
            for early in range(1, stop - start)
        ]
        if splits and max(splits) > _LEAST_STRENGTH:
            split = start + 1 + int(np.argmax(splits))
            strengths[split * BLOCK] = max(splits)
            parts += [(start, split), (split, stop)]
    return strengths
