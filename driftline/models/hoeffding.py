"""The Hoeffding tree: Domingos and Hulten, "Mining high-speed data streams", 2000."""

import numpy as np

from driftline.core.jit import kernel
from driftline.models.online import OnlineSteps, step_weight
from driftline.models.online_trees.forest import (
    ForestArrays,
    ForestWorkspace,
    as_int,
    is_full,
    locate,
)
from driftline.models.online_trees.leaves import tree_answer, tree_evaluate
from driftline.models.online_trees.splitting import tree_learn
from driftline.models.online_trees.tree_model import SplittingModel


class HoeffdingTree(SplittingModel):
    name = "hoeffding"

    def advance(self, steps: OnlineSteps, start: int) -> int:
        return _advance(self.forest, self.work, steps, start)


@kernel(lean=True)
def _advance(forest: ForestArrays, work: ForestWorkspace, steps: OnlineSteps, start: int) -> int:
    tree, located = as_int(0), -1
    for i in range(start, len(steps.slots)):
        slot, label = steps.slots[i], steps.labels[i]
        row = steps.x[slot]
        if slot != located:
            locate(forest, work, row)
        if np.isnan(label):
            tree_answer(forest, work, tree, row)
            for k in range(len(work.answer)):
                steps.answer[slot, k] = work.answer[k]
            located = slot
        elif is_full(forest, work):
            return i
        else:
            tree_evaluate(forest, work, tree, row, label, step_weight(steps, i))
            tree_learn(forest, work, tree, row, label, step_weight(steps, i))
            located = -1
    return len(steps.slots)
