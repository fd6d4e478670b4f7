"""The Hoeffding tree: Domingos and Hulten, "Mining high-speed data streams", 2000."""

import numpy as np

from driftline.core.jit import kernel
from driftline.models.online.grove import Grove, Plan, as_int, locate, needs_room
from driftline.models.online.leaves import tree_answer, tree_judge
from driftline.models.online.model import SplittingModel
from driftline.models.online.splitting import tree_learn
from driftline.models.online.steps import Steps, step_weight


class HoeffdingTree(SplittingModel):
    name = "hoeffding"

    def advance(self, steps: Steps, start: int) -> int:
        return _advance(self.grove, self.plan, steps, start)


@kernel(lean=True)
def _advance(grove: Grove, plan: Plan, steps: Steps, start: int) -> int:
    tree, located = as_int(0), -1
    for i in range(start, len(steps.slots)):
        slot, label = steps.slots[i], steps.labels[i]
        row = steps.x[slot]
        if slot != located:
            locate(grove, plan, row)
        if np.isnan(label):
            tree_answer(grove, plan, tree, row)
            for k in range(len(plan.answer)):
                steps.answer[slot, k] = plan.answer[k]
            located = slot
        elif needs_room(grove, plan):
            return i
        else:
            tree_judge(grove, plan, tree, row, label, step_weight(steps, i))
            tree_learn(grove, plan, tree, row, label, step_weight(steps, i))
            located = -1
    return len(steps.slots)
