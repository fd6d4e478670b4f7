"""Small generated streams, and ways to play them."""

import numpy as np


def flipping(size=3000, flip=1500, seed=0, regress=False):
    """Rows and labels; the rule reverses at `flip`."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(size, 3))
    signal = (x[:, 0] + x[:, 1]) * np.where(np.arange(size) < flip, 1, -1)
    return x, signal + rng.normal(0, 0.1, size) if regress else (signal > 0).astype(int)


def messy(size=1500, seed=0, regress=False):
    """Dicts with gaps, a time, and a column, a category and a class that come late."""
    rng = np.random.default_rng(seed)
    x, y = flipping(size, size // 2, seed, regress)
    rows, labels = [], []
    for i in range(size):
        row = {"at": 1.7e9 + 600 * i, "a": x[i, 0].item(), "b": x[i, 1].item()}
        row["colour"] = str(rng.choice(["red", "green", "blue"][: 2 + (i > size // 3)]))
        if rng.random() < 0.1:
            row["b"] = None
        if i > size // 4:
            row["extra"] = {"depth": x[i, 2].item()}
        rows.append(row)
        is_rare = not regress and i > size * 0.6 and x[i, 2] > 1
        labels.append(y[i].item() if regress else "rare" if is_rare else ["no", "yes"][y[i]])
    return rows, labels


def shuffled_arrivals(size, seed=0):
    """(rows predicted by then, row) per label: out of order, some early, twice or never."""
    rng = np.random.default_rng(seed)
    rows = np.concatenate([np.flatnonzero(rng.random(size) < 0.95), rng.integers(0, size, 30)])
    after = np.clip(rows + rng.integers(-5, 80, len(rows)), 0, size)
    return sorted(zip(after.tolist(), rows.tolist(), strict=True))


def play(stealthy, rows, labels, arrivals, cuts, between=lambda stealthy: stealthy):
    """Run the stream in calls that end at `cuts`. Returns the loop and every prediction."""
    predictions, start = [], 0
    for end in [*sorted(set(cuts) - {0, len(rows)}), len(rows)]:
        due = [(after, row) for after, row in arrivals if (start or -1) < after <= end]
        predictions += stealthy.process(
            rows[start:end],
            [f"r{i}" for i in range(start, end)],
            [f"r{row}" for _, row in due],
            [labels[row] for _, row in due],
            [after - start for after, _ in due],
        )
        stealthy, start = between(stealthy), end
    return stealthy, predictions


def at_once(stealthy, x, y):
    """Each label comes right after its row."""
    ids = list(range(stealthy.engine.rows, stealthy.engine.rows + len(y)))
    return stealthy.process(x, ids, ids, y, list(range(1, len(y) + 1)))


def of_kind(stealthy, kind):
    return [event for event in stealthy.events if isinstance(event, kind)]
