"""Generated events, and wrk to send them."""

import json
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

FEATURES = [f"x{column}" for column in range(10)]
TRAINING_ROWS = 12_000
_DISTINCT_ROWS = 10_000
_SCRIPT = Path(__file__).with_name("requests.lua")


class Load(NamedTuple):
    requests: int
    seconds: float
    p50_ms: float
    p99_ms: float


def events(count: int, seed: int, labelled: bool = True) -> list[dict[str, Any]]:
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, len(FEATURES))).round(6)
    score = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, 3] + random.normal(0, 0.5, count)
    rows = [dict(zip(FEATURES, row, strict=True)) for row in x.tolist()]
    if labelled:
        rows = [row | {"y": int(value > 0)} for row, value in zip(rows, score, strict=True)]
    return rows


def write_bodies(path: Path, batch: int, labelled: bool) -> Path:
    """One body a line. The script puts a new id for each @, so that no request is a retry."""
    rows = events(_DISTINCT_ROWS, seed=1, labelled=labelled)
    rows = [{"id": f"@{number % batch}", **row} for number, row in enumerate(rows)]
    bodies = rows if batch == 1 else [rows[at : at + batch] for at in range(0, len(rows), batch)]
    path.write_text("".join(f"{json.dumps(body)}\n" for body in bodies))
    return path


def send(url: str, bodies: Path, connections: int, seconds: int, run: int) -> Load:
    options = [f"-c{connections}", "-t1", f"-d{seconds}s", "--timeout=60s", f"-s{_SCRIPT}"]
    command = ["wrk", *options, f"{url}/predict", "--", str(bodies), str(run)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    figures = json.loads(printed.splitlines()[-1])
    if figures.pop("errors"):
        raise RuntimeError(f"some requests failed:\n{printed}")
    return Load(**figures)
