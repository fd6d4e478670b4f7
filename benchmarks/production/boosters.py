"""The long memory's booster beside LightGBM, on the same rows and history features."""

import time

import lightgbm
import numpy as np

from driftline import Stealthy
from driftline.core.sample import Sample
from driftline.features.entity import LEVEL, SIZE
from driftline.models.blend import gradient_boosting
from driftline.models.blend.buffer import MISSING
from driftline.models.blend.long import fitting, trees
from driftline.models.blend.long.inputs import fill, sources_of

TESTED = 0.1  # the share of the remembered rows, the newest


def compared(stealthy: Stealthy) -> list[float]:
    """Our loss and CPU seconds, then LightGBM's with as many rounds."""
    engine, layout = stealthy.engine, stealthy.engine.layout
    kept = Sample.joined(engine.memory.labelled(engine.labels))
    split = int((1 - TESTED) * kept.size)
    tested = kept.take(slice(split, None))
    blocks, rng = [kept.take(slice(split))], np.random.default_rng(0)
    names, fit = fitting.draw(blocks, layout, fitting.population(blocks, layout), rng)
    x = np.empty((tested.size, len(names)), np.float32)
    sources, slots = sources_of(names, layout), np.arange(tested.size)
    fill(sources, tested.x, tested.entity_features, slots, x)

    def loss(scores: np.ndarray) -> float:
        if layout.classes:
            return float(np.mean(np.logaddexp(0, scores) - tested.y * scores))
        level, size = tested.entity_features[:, [LEVEL, SIZE]].T
        return float(np.abs(level + size * scores - tested.y).mean())

    started = time.process_time()
    own = trees.LongTrees(names, gradient_boosting.boost(*fit, rng))
    own_seconds, scores = time.process_time() - started, np.empty((tested.size, layout.outputs))
    own.score(sources, tested.rows(), slots, scores)
    params = {
        "objective": "binary" if layout.classes else "l1",
        "learning_rate": fit.params.rate if layout.classes else 0.1,
        "num_leaves": 31,
        "lambda_l2": fit.params.ridge,
        "feature_fraction": 0.3,
        "bagging_fraction": 0.5,
        "bagging_freq": 1,
        "bin_construct_sample_cnt": 20_000,
        "force_col_wise": True,
        "num_threads": 1,
        "verbosity": -1,
    }
    started, coded = time.process_time(), np.flatnonzero(fit.categorical).tolist()
    data = lightgbm.Dataset(
        _with_nan(fit.x), fit.targets[-1], weight=fit.weights, categorical_feature=coded
    )
    model = lightgbm.train(params, data, fit.params.rounds)
    seconds = time.process_time() - started
    own_scores = scores[:, 1] - scores[:, 0] if layout.classes else scores[:, 0]
    return [
        loss(own_scores),
        own_seconds,
        loss(model.predict(_with_nan(x), raw_score=True)),
        seconds,
    ]


def _with_nan(x: np.ndarray) -> np.ndarray:
    return np.where(x == MISSING, np.nan, x)
