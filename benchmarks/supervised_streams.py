"""What the AEDDM and N-DD experiments share: a data set as arrays, and a model fitted on them."""

from pathlib import Path

import numpy as np
import polars as pl

from driftline import models
from driftline.core.rows import Layout
from driftline.pipeline.training.normaliser import fit_normaliser


def read(folder: Path, name: str, rows: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The features, with text columns one-hot, and the labels."""
    frame = pl.read_parquet(folder / f"{name}.parquet", n_rows=rows)
    features = frame.drop("target", "time", "batch", strict=False)
    text = [column for column, kind in features.schema.items() if kind == pl.String]
    features = features.to_dummies(text) if text else features
    return features.cast(pl.Float64).to_numpy(order="c", writable=True), frame["target"].to_numpy()


def labelled(model, x, y):
    return model.blank_rows(len(x))._replace(x=np.ascontiguousarray(x), y=y.astype(float))


def fitted(name, x, y, classes):
    model = models.create(name).start(Layout.numeric(x.shape[1], classes), seed=0)
    centre, scale = fit_normaliser("zscore", x)
    model.fit(models.Training(labelled(model, x, y), np.ones(len(x)), centre, scale, seed=0))
    return model
