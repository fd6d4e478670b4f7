"""Small generated streams in which the key matters, and ways to play them."""

import numpy as np

from driftline import Stealthy, backtest

START, HOUR, DAY = 1_609_718_400, 3_600, 86_400  # a Monday in 2021, at midnight UTC


def visits(size=3_000, keys=150, classes=2, seed=0, flip=None, spell="c{}".format):
    """Columns and labels. Each customer has a habit of their own, which reverses at `flip`.

    Times are a little out of order. With 0 classes, the labels are numbers.
    """
    rng = np.random.default_rng(seed)
    who, a = rng.integers(keys, size=size), rng.normal(size=size)
    habit = rng.normal(0, 2, keys)[who] * np.where(np.arange(size) < (flip or size), 1, -1)
    score = habit + 0.5 * a + rng.normal(0, 0.5, size)
    columns = {
        "at": START + 600.0 * np.arange(size) + rng.integers(-900, 900, size),
        "customer": np.array([spell(key) for key in who.tolist()]),
        "amount": np.exp(rng.normal(3, 1, keys)[who] + rng.normal(0, 0.2, size)).round(2),
        "a": a,
    }
    if not classes:
        return columns, 10 + score
    edges = np.quantile(score, np.arange(1, classes) / classes)
    return columns, np.array(["no", "yes", "maybe", "never", "soon"])[np.searchsorted(edges, score)]


def sales(days=150, shops=4, items=6, seed=0):
    """A panel: one row for each shop, item and day."""
    rng = np.random.default_rng(seed)
    day, shop, item = np.indices((days, shops, items)).reshape(3, -1)
    level = rng.uniform(5, 50, (shops, items))[shop, item]
    columns = {"at": START + DAY * 1.0 * day, "shop": shop, "item": item + 100}
    columns["price"] = rng.normal(size=len(day))
    return columns, level * (1 + 0.3 * (day % 7 == 5)) + rng.normal(size=len(day))


def reviews(size=2_500, seed=0, joiner=" "):
    """No two texts are alike, and one word in each decides the label."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=size)
    texts = [
        joiner.join(rng.permutation([f"{['bad', 'good'][k]}{rng.integers(8)}", *filler]))
        for k, filler in zip(y, rng.integers(300, size=(size, 4)).astype(str), strict=True)
    ]
    return {"note": np.array([f"re:{text}" for text in texts]), "a": rng.normal(size=size)}, y


def records(columns):
    cells = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in cells]


def backtested(columns, y, /, label_delay=20, **options):
    return backtest(columns, y, label_delay=label_delay, time=_time(columns), **options)


def loss(columns, y, /, last=1_000, **options):
    """The error rate or the mean absolute error of the last rows."""
    result = backtested(columns, y, score_from=len(y) - last, **options)
    assert [fit.summary for fit in result.fits if "Error" in fit.summary] == []
    return result.metrics["mae"] if "mae" in result.metrics else 1 - result.metrics["accuracy"]


def feed(stealthy, rows, labels, stop, delay=20):
    """Go on up to row `stop` in one call, with labels as late as a backtest gives them."""
    start = stealthy.status().predictions
    due = range(max(start - delay, 0), max(stop - delay, 0))
    after = [row + delay + 1 - start for row in due]
    given = [labels[row] for row in due]
    return list(stealthy.process(rows[start:stop], range(start, stop), due, given, after))


def reloaded(stealthy):
    return Stealthy.from_bytes(stealthy.to_bytes(), background_fits=stealthy.engine.background_fits)


def live_stream(size=1_400, delay=20):
    """Events with ids, their labels, and the history features that a backtest gives them."""
    columns, y = visits(size, keys=60)
    result = backtested(columns, y, delay, model="hoeffding", with_histories=True)
    expected = [one.histories for one in result.pieces[0].predictions]
    assert "customer.label.last" in expected[size // 2]
    return [row | {"id": i} for i, row in enumerate(records(columns))], y.tolist(), expected


def _time(columns):
    return "at" if "at" in columns else None
