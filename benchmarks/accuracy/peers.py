"""The peers. Each takes a stream and a label delay, and gives its answer for every row."""

import csv
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.accuracy.streams import COMMONEST, Score, Stream

WINDOW = 10_000  # of the rolling LightGBM


def prequential(
    rows: Sequence[Any], delay: int, predict: Callable[[Any], Any], learn: Callable[[int], Any]
) -> np.ndarray:
    answers = []
    for t, row in enumerate(rows):
        answers.append(predict(row))
        if t >= delay:
            learn(t - delay)
    return np.array(answers, float)


def last_label(stream: Stream, delay: int) -> np.ndarray:
    return np.concatenate([np.full(delay + 1, np.nan), stream.y[: -delay - 1]])


def river_task(stream: Stream, delay: int, trees: int = 10) -> Callable[[], np.ndarray]:
    """River's forest, or its Hoeffding tree, with the rows made ready beforehand."""
    from river import forest, tree

    frame, coded = stream.features()
    y = stream.y.tolist()
    rows = [{k: v for k, v in row.items() if v is not None} for row in frame.to_dicts()]
    if trees == 1:
        model = tree.HoeffdingTreeClassifier(nominal_attributes=coded or None)
    else:
        kind = forest.ARFClassifier if stream.classify else forest.ARFRegressor
        model = kind(n_models=trees, nominal_attributes=coded or None, seed=1)
    return lambda: prequential(
        rows, delay, model.predict_one, lambda t: model.learn_one(rows[t], y[t])
    )


def river(stream: Stream, delay: int, trees: int) -> np.ndarray:
    return river_task(stream, delay, trees)()


def moa(stream: Stream, delay: int, learner: str, **settings: Any) -> np.ndarray:
    from capymoa import classifier, regressor
    from capymoa.core import LabeledInstance, RegressionInstance
    from capymoa.stream import Schema

    (frame, coded), y = stream.features(), stream.y
    if learner == "SAMkNN":
        frame, coded = frame.drop(coded), []
    x = frame.to_numpy()
    if learner == "SAMkNN":
        x = np.nan_to_num((x - np.nanmean(x, axis=0)) / (np.nanstd(x, axis=0) + 1e-12))
    sizes = dict.fromkeys(coded, COMMONEST + 1) | ({"y": y.max() + 1} if stream.classify else {})
    categories = {name: list(map(str, range(size))) for name, size in sizes.items()}
    schema = Schema.from_custom([*frame.columns, "y"], "y", categories)
    model = getattr(classifier if stream.classify else regressor, learner)(schema, **settings)
    kind = LabeledInstance if stream.classify else RegressionInstance
    rows = [kind.from_array(schema, row, label) for row, label in zip(x, y.tolist(), strict=True)]
    return prequential(rows, delay, model.predict, lambda t: model.train(rows[t]))


def lightgbm_rolling(stream: Stream, delay: int) -> np.ndarray:
    import lightgbm

    (frame, coded), y = stream.features(), stream.y
    x, categorical = frame.to_numpy(), [frame.columns.index(name) for name in coded]
    answers = np.zeros((len(y), y.max() + 1) if stream.classify else len(y))
    starts = [*range(100, 1_000, 100), *range(1_000, len(y), 1_000)]
    for start, stop in zip(starts, [*starts[1:], len(y)], strict=True):
        known = slice(max(start - delay - WINDOW, 0), max(start - delay, 0))
        if len(np.unique(y[known])) < 2 or start >= len(y):
            continue
        kind = lightgbm.LGBMClassifier if stream.classify else lightgbm.LGBMRegressor
        model = kind(n_jobs=1, verbose=-1).fit(x[known], y[known], categorical_feature=categorical)
        if stream.classify:
            answers[start:stop, model.classes_] = model.predict_proba(x[start:stop])
        else:
            answers[start:stop] = model.predict(x[start:stop])
    return answers


Key = tuple[str, int, str, int]  # stream, delay, peer, rows
Peer = Callable[[Stream, int], np.ndarray]
FOR_BOTH: dict[str, Peer] = {
    "last_label": last_label,
    "lightgbm_rolling": lightgbm_rolling,
    "river_arf10": partial(river, trees=10),
}
FOR_CLASSES: dict[str, Peer] = FOR_BOTH | {
    "river_ht": partial(river, trees=1),
    "moa_samknn": partial(moa, learner="SAMkNN"),
    "moa_arf100": partial(moa, learner="AdaptiveRandomForestClassifier", ensemble_size=100),
    "moa_srp100": partial(moa, learner="StreamingRandomPatches", ensemble_size=100),
}
FOR_NUMBERS = FOR_BOTH | {"moa_soknl30": partial(moa, learner="SOKNL", ensemble_size=30)}


class Scores:
    """The peers' scores. As MOA takes hours, each is measured once and kept in a CSV file."""

    def __init__(self, cache: Path, recorded: Path, skipped: Sequence[str]) -> None:
        self._cache, self._skipped = cache, tuple(skipped)
        self._known: dict[Key, Score] = {}
        for path in filter(Path.exists, (recorded, cache)):
            for line in csv.DictReader(path.read_text().splitlines()):
                key = (line["stream"], int(line["delay"]), line["peer"], int(line["rows"]))
                figures = [float(line[f]) if line.get(f) else None for f in Score._fields[1:]]
                self._add(key, Score(float(line["error"]), *figures))

    def of(self, stream: Stream, delay: int) -> dict[str, Score]:
        scores = {}
        for peer, run in (FOR_CLASSES if stream.classify else FOR_NUMBERS).items():
            key = (stream.name, delay, peer, len(stream.frame))
            score = self._known.get(key)
            lacks_loss = (
                stream.classify and run is lightgbm_rolling and not (score and score.log_loss)
            )
            if (score is None or lacks_loss) and not peer.startswith(self._skipped):
                score = self._add(key, stream.score(run(stream, delay)))
                self._keep(key, score)
            if score:
                scores[peer] = score
        return scores

    def _add(self, key: Key, score: Score) -> Score:
        """A second run adds its log loss to the first one's figures."""
        self._known[key] = self._known.get(key, score)._replace(log_loss=score.log_loss)
        return self._known[key]

    def _keep(self, key: Key, score: Score) -> None:
        self._cache.parent.mkdir(parents=True, exist_ok=True)
        with self._cache.open("a", newline="") as file:
            header = [] if file.tell() else [("stream", "delay", "peer", "rows", *Score._fields)]
            csv.writer(file).writerows([*header, (*key, *score)])
