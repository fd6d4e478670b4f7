"""One small table, and ways to write and read it."""

import csv
import io
import random
from datetime import datetime, timedelta

import polars as pl

from driftline.adapters.files.table import open_table
from driftline.adapters.settings import Settings


def sample(size=160):
    rng = random.Random(0)
    x = [round(rng.gauss(0, 2), 2) for _ in range(size)]
    return pl.DataFrame(
        {
            "time": [datetime(2024, 1, 1) + timedelta(hours=3 * row) for row in range(size)],
            "x": x,
            "amount": [round(rng.uniform(0, 5000), 2) for _ in range(size)],
            "city": [rng.choice(["Paris", "New York", "NA", "Köln"]) for _ in range(size)],
            "churn": ["yes" if value + rng.gauss(0, 1) > 0 else "no" for value in x],
        }
    )


def as_csv(frame, separator=",", number=str, time=str, quoting=csv.QUOTE_MINIMAL):
    spell = {float: number, datetime: time}
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\n", quoting=quoting)
    writer.writerow(frame.columns)
    writer.writerows([spell.get(type(cell), lambda c: c)(cell) for cell in r] for r in frame.rows())
    return text.getvalue()


def written(folder, content, name="data.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(path, **settings):
    """The table, and all of its rows."""
    with open_table(str(path), Settings(**settings)) as table:
        return table, table.frame()


def column(folder, cells, name="x", **settings):
    """Read cells as one column beside another, and give the table and the column."""
    table, frame = read(written(folder, as_csv(pl.DataFrame({name: cells, "k": "a"}))), **settings)
    return table, frame[name].to_list() if name in frame.columns else None
