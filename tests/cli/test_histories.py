"""Entities, history features and free text on the command line."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from driftline import load
from driftline.adapters.files.profile import SAMPLE_ROWS
from tests.features.streams import backtested, reviews, visits

BACKTEST = ("backtest", "data.csv", "--target", "y", "--model", "hoeffding", "--label-delay", 20)


def write(columns, y):
    pl.DataFrame(columns | {"y": y}).write_csv("data.csv")


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_features_are_written_with_the_predictions(run, monkeypatch, classes):
    monkeypatch.setattr("driftline.evaluation.backtest._PIECE", 200)  # the first has no features
    columns, y = visits(1_000, 40, classes)
    write(columns, y)
    flags = "--time", "at", "--order", "keep", "--with-histories"
    outcome = run(*BACKTEST, *flags, "--predictions", "p.csv")
    assert outcome.status == 0, outcome.err
    assert "Entities: customer." in outcome.out
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "p.csv"]
    expected = backtested(columns, y, model="hoeffding", with_histories=True).predictions_frame()
    names = [name for name in expected.columns if "." in name]
    assert {"customer.label.last", "customer.amount.vs_usual"} <= set(names)
    written = pl.read_csv("p.csv", schema_overrides=dict(expected[names].schema))
    assert [name for name in written.columns if "." in name] == names
    assert written[names].equals(expected[names].fill_nan(None))


def test_the_features_are_left_out_unless_asked_for_and_entities_can_be_named(run):
    write(*visits(600, 20))
    outcome = run(*BACKTEST, "--entities", "customer+amount", "--json", "--predictions", "p.csv")
    assert json.loads(outcome.out)["entities"] == ["customer+amount"]
    assert pl.read_csv("p.csv").columns == ["row", "prediction", "p_no", "p_yes"]
    assert "Entities" not in run(*BACKTEST, "--entities", "none").out


@pytest.mark.parametrize(
    ("flag", "value"), [("entities", "client"), ("memory", "lots"), ("timezone", "Paris")]
)
def test_a_bad_value_is_named_without_a_traceback(run, flag, value):
    write(*visits(100))
    outcome = run(*BACKTEST, f"--{flag}", value)
    assert outcome.status
    assert flag in outcome.err
    assert repr(value) in outcome.err
    assert "Traceback" not in outcome.err


@pytest.mark.parametrize(
    ("joiner", "flags"), [(" ", ()), ("/", ("--columns", "note=text"))], ids=["found", "declared"]
)
def test_free_text_is_not_taken_for_an_id(run, joiner, flags):
    write(*reviews(joiner=joiner))
    assert json.loads(run(*BACKTEST, *flags, "--json").out)["metrics"]["accuracy"] > 0.75


@pytest.mark.slow
@pytest.mark.parametrize("spell", [int, "c{}".format], ids=["int", "str"])
def test_a_customer_id_that_repeats_only_far_into_the_file_is_kept(run, spell):
    rng, count = np.random.default_rng(0), SAMPLE_ROWS + 500
    who = np.append(rng.permutation(count), rng.integers(count, size=3_000))
    columns = {
        "customer_id": [spell(key) for key in who.tolist()],
        "order_id": [spell(key) for key in rng.permutation(len(who)).tolist()],
        "a": rng.normal(size=len(who)),
    }
    write(columns, rng.integers(2, size=count)[who])
    outcome = run(*BACKTEST, "--json", "--save", "state")
    assert json.loads(outcome.out)["entities"] == ["customer_id"]
    names = load("state").engine.layout.names
    assert "order_id" not in names


def test_rows_that_outwait_the_budget_are_a_warning(run):
    write(*visits(3_000))
    outcome = run(*BACKTEST, "--label-delay", 2_500, "--max-pending", 100, "--json")
    assert "raise --max-pending" in outcome.err
    assert "dropped before a label came" in json.loads(outcome.out)["warnings"][-1]


def test_a_config_may_spell_out_the_default_id_field_as_that_of_compare_does(run):
    write(*visits(100))
    Path("winner.toml").write_text('id_field = "id"')
    assert run(*BACKTEST, "--config", "winner.toml").status == 0
