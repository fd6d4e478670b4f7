"""Imports do no work: a heavy library loads only when something that needs it is chosen."""

import subprocess
import sys

import pytest

HEAVY = {"sklearn", "lightgbm", "kafka", "confluent_kafka", "river", "polars", "pandas"}
LOOP = """
import driftline
stealthy = driftline.Stealthy("hoeffding")
stealthy.label_one(stealthy.predict_one({"x": 1.5}).id, "yes")
stealthy.to_bytes()
"""


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        ("import driftline.adapters.cli", HEAVY | {"numpy", "numba"}),
        (LOOP, HEAVY | {"driftline.adapters", "driftline.evaluation"}),
    ],
    ids=["command line", "loop"],
)
def test_unneeded_libraries_stay_unloaded(program, unwanted):
    listing = program + "\nimport sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", listing], text=True).split()
    assert not unwanted.intersection(loaded)
