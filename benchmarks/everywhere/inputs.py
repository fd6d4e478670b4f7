"""Generated streams of four shapes, in the form that each interface takes."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

CITIES = np.array([f"city {number}" for number in range(12)])


class Input:
    """Numbers, one category and three classes. Half way, the rule turns and a column shifts."""

    def __init__(self, size: int, width: int, folder: Path) -> None:
        self.size, self.name, self._folder = size, f"{size}x{width}", folder
        random = np.random.default_rng([size, width])
        x, city = random.normal(size=(size, width - 1)), random.integers(len(CITIES), size=size)
        late = np.arange(size) >= size // 2
        score = np.where(late, -x[:, 0], x[:, 0]) + x[:, 1] * x[:, 2] + city % 2
        x[late, 3] += 1
        self.frame = pl.DataFrame(x.round(5)).with_columns(city=CITIES[city])
        self.labels = np.digitize(score + random.normal(0, 0.3, size), [0, 1]).tolist()

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        return self.frame.to_dicts()

    @cached_property
    def messages(self) -> list[bytes]:
        """Events that carry their labels."""
        pairs = enumerate(zip(self.rows, self.labels, strict=True))
        return [json.dumps({"id": id, **row, "y": label}).encode() for id, (row, label) in pairs]

    @cached_property
    def csv(self) -> Path:
        path = self._folder / f"{self.name}.csv"
        self.frame.with_columns(y=pl.Series(self.labels)).write_csv(path)
        return path
