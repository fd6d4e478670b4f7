import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from driftline import detectors


@pytest.fixture
def file(tmp_path):
    rng, is_late = np.random.default_rng(0), np.arange(3_000) >= 2_000
    columns = {
        "at": np.datetime64("2024-01-01", "ms") + np.arange(3_000) * np.timedelta64(1, "h"),
        "amount": rng.normal(50 + 40 * is_late, 10),
        "shop": rng.choice(["north", "south"], 3_000),
        "empty": [None] * 3_000,
        "wrong": (rng.random(3_000) < 0.1 + 0.6 * is_late).astype(int),
    }
    pl.DataFrame(columns).write_csv(tmp_path / "sales.csv")
    return "sales.csv"


def test_json_has_the_rows_and_the_drifts(run, file):
    status, out, err = run("detect", file, "--time", "at", "--json")
    result = json.loads(out)
    (drift,) = result["drifts"]
    assert (status, result["rows"], drift["features"]) == (0, 3_000, ["amount", "wrong"])
    assert 1_995 <= drift["since"] <= drift["row"] < 2_032
    assert "'empty' has no values" in err


def test_the_terminal_and_the_report_say_what_moved(run, file):
    _, out, _ = run("detect", file, "--target", "wrong", "--report", "drift.html")
    assert "1 drift in 3,000 rows" in out
    assert "amount (mean" in out
    assert "wrong" not in out
    assert "amount (mean" in Path("drift.html").read_text()


@pytest.mark.parametrize("name", sorted(set(detectors.names()) - {"inactive"}))
@pytest.mark.slow
def test_every_detector_finds_a_plain_change(run, file, name):
    drifts = json.loads(run("detect", file, "--detector", name, "--json").out)["drifts"]
    assert any(2_000 <= drift["row"] < 2_400 and drift["features"] for drift in drifts)
    assert {drift["detector"] for drift in drifts} == {name}


def test_one_column_can_be_watched(run, file):
    assert "No drift in 3,000 rows" in run("detect", file, "--column", "shop").out


def test_the_budget_reaches_the_detector(run, file):
    out = run("detect", file, "--false-alarm-every", 20, "--json").out
    assert len(json.loads(out)["drifts"]) > 2


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["--detector", "adwim"], "unknown detector 'adwim'"),
        (["--column", "price"], "unknown column 'price'"),
        (["--column", "shop", "--detector", "adwin"], "adwin takes numbers"),
        (["--whole-file"], "only kcpd"),
        (["--false-alarm-every", "0"], "false_alarm_every"),
    ],
)
def test_a_bad_option_is_named(run, file, arguments, problem):
    status, out, err = run("detect", file, *arguments)
    assert (bool(status), out) == (True, "")
    assert problem in err.splitlines()[-1]
