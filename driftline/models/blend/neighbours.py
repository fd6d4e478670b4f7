"""Nearest neighbours among the newest labels."""

import numpy as np

from driftline.core.jit import kernel
from driftline.models.blend.member import Steps
from driftline.models.blend.memory import Memory
from driftline.models.blend.space import (
    AGES,
    DOUBLING,
    Search,
    Space,
    SpatialMember,
    fill_lanes,
    measure,
    place,
    vote,
)

HALF_LIVES = (100, 1_500, 30_000)  # per vote, the age in labels at which a distance counts double


class Neighbours(SpatialMember):
    """Votes three times, with less and less favour for the newest rows."""

    name = "neighbours"
    start_weights = (0.04, 0.08, 0.08)
    size = AGES

    def refresh(self, memory: Memory) -> None:
        self.lay_out(memory, memory.recent.x, memory.count)

    def run(self, steps: Steps, memory: Memory) -> None:
        _run(self.arrays, self.search, memory.scales, memory.recent.y, steps, self.first)


@kernel(lean=True)
def _run(
    space: Space, search: Search, scales: np.ndarray, y: np.ndarray, steps: Steps, first: int
) -> None:
    for i in range(len(steps.x)):
        if not np.isnan(steps.labels[i]):
            place(space, scales, steps.x, i, steps.known[i])
            continue
        measure(space, scales, steps.x, i, False, search.distances)
        for turn in range(len(HALF_LIVES)):
            fill_lanes(search, steps.known[i], DOUBLING // HALF_LIVES[turn])
            vote(search, y, steps.known[i], steps, i, first + turn)
