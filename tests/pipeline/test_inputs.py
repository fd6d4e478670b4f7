"""Rows in every shape mean the same, and bad ones are refused with nothing changed."""

import math
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftline import Stealthy, backtest
from driftline.core import limits
from driftline.core.errors import DataError, RowError, SettingError
from tests.pipeline.streams import at_once, flipping


def records(size=400):
    rng = np.random.default_rng(0)
    return [
        {
            "at": datetime.fromtimestamp(1.7e9 + 900 * i, UTC),
            "price": None if i % 7 == 0 else rng.normal(),
            "count": None if i < 150 else int(rng.integers(5)),
            "shop": None if i % 11 == 0 else str(rng.choice(["007", "NA", "b"])),
            "open": bool(rng.random() < 0.5),
            "nothing": None,
            "sold": ["no", "yes"][int(rng.random() < 0.3)],
        }
        for i in range(size)
    ]


SHAPES = {
    "pandas": pd.DataFrame,
    "pandas, nullable": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "pandas, categories": lambda rows: pd.DataFrame(rows).astype({"shop": "category"}),
    "polars": lambda rows: pl.DataFrame(rows, infer_schema_length=None),
    "arrow": pa.Table.from_pylist,
    "columns": lambda rows: {name: [row[name] for row in rows] for name in rows[0]},
    "ISO times": lambda rows: [{**row, "at": row["at"].isoformat()} for row in rows],
    "reordered": lambda rows: iter(
        [rows[:200], pl.DataFrame(rows[200:]).select(reversed(rows[0]))]
    ),
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.slow
def test_every_shape_gives_the_same_answers_as_dicts(shape):
    expected, result = (
        backtest(rows, "sold", model="hoeffding") for rows in (records(), shape(records()))
    )
    assert result.predictions_frame().equals(expected.predictions_frame())
    assert result.stealthy.to_bytes() == expected.stealthy.to_bytes()
    assert result.stealthy.status().empty_columns == ["nothing"]


@pytest.mark.parametrize("at", ["2024-03-06T15:30:00+02:00", 1709731800, 1709731800000])
def test_a_time_gives_hour_and_weekday_and_ids_and_targets_are_no_features(at):
    stealthy = Stealthy("hoeffding", time="at", target="y", reporting=True)
    stealthy.predict_one({"id": 5, "at": at, "born": "1990-01-01", "y": 1, "cart": {"n": [2]}})
    features = stealthy.diagnostics()[0]["features"]
    assert features == {"at (hour)": 13.5, "at (weekday)": 2, "cart.n.0": 2}


@pytest.mark.parametrize("labels", [["007", "7"], [True, False], [1, 2], ["yes", "No"], [0.0, 1.0]])
def test_classes_come_back_spelt_as_given(labels):
    stealthy = Stealthy("hoeffding")
    at_once(stealthy, np.eye(2), labels)
    stealthy = Stealthy.from_bytes(stealthy.to_bytes())
    assert list(map(repr, stealthy.predict_one([1, 0]).probabilities)) == list(map(repr, labels))


def nested(depth):
    return {"a": nested(depth - 1) if depth else 1}


BAD_ROWS = {
    "expected a number, got 'cheap'": {"price": "cheap"},
    "expected a number, got 1000": {"price": 10**400},
    "expected an ISO 8601 time": {"at": "last Tuesday"},
    "expected text or a number": {"shop": b"bytes"},
    "characters": {"x" * (limits.MAX_TEXT + 1): 1},
    "nested deeper": nested(limits.MAX_NESTING + 1),
    "more columns": {"wide": [1] * (limits.MAX_FEATURES + 1)},
    "expected an object": 7,
    "expected text or a number, got list": {"id": [1]},
}


@pytest.mark.parametrize(("cause", "bad"), BAD_ROWS.items(), ids=BAD_ROWS)
@pytest.mark.slow
def test_a_bad_row_is_named_and_changes_nothing(cause, bad):
    stealthy = backtest(records(50), "sold", model="hoeffding").stealthy
    before, good = stealthy.to_bytes(), {"shop": "new", "fresh": 1.5, "nothing": 2}
    with pytest.raises(RowError, match=f"row 1, .*{cause}"):
        stealthy.process([good, bad], None, [50], ["new class"])
    assert stealthy.to_bytes() == before

    clean = Stealthy.from_bytes(before)
    skipped = stealthy.process([bad, good, bad], None, [], [], skip_bad=True)
    assert [error.index for error in skipped.rejected] == [0, 2]
    assert list(skipped) == list(clean.predict([good]))
    assert stealthy.to_bytes() == clean.to_bytes()


def test_a_dirty_cell_in_a_frame_is_named():
    stealthy = Stealthy("hoeffding")
    stealthy.predict(pd.DataFrame({"price": [1.0]}))
    with pytest.raises(RowError, match="row 1, field 'price': expected a number, got 'n/a'"):
        stealthy.predict(pd.DataFrame({"price": ["2.5", "n/a"]}))


def test_an_array_cannot_silently_stand_in_for_named_columns():
    stealthy = Stealthy("hoeffding")
    stealthy.predict([{"price": 1.0, "size": 2.0}])
    with pytest.raises(DataError, match="price"):
        stealthy.predict(np.ones((1, 2)))
    stealthy = Stealthy("hoeffding")
    stealthy.predict(np.ones((1, 3)))
    with pytest.raises(DataError, match="2 columns"):
        stealthy.predict(np.ones((1, 2)))


def test_labels_that_do_not_fit_the_task_are_refused():
    stealthy = Stealthy("hoeffding")
    at_once(stealthy, np.ones((1, 1)), [12])
    for loop in (stealthy, Stealthy.from_bytes(stealthy.to_bytes())):
        with pytest.raises(RowError, match="set task to regress"):
            at_once(loop, np.ones((1, 1)), [12.5])
    with pytest.raises(RowError, match="limit of 1,000"):
        at_once(stealthy, np.ones((1001, 1)), list(range(1001)))
    with pytest.raises(RowError, match=r"label 0, .*expected a number"):
        Stealthy("linear", task="regress").label_one(1, "high")
    with pytest.raises(DataError, match="2 ids for 1 labels"):
        stealthy.label([1, 2], [1])
    assert stealthy.status().predictions == 1


def test_categories_past_the_limit_share_a_code():
    stealthy = Stealthy("linear", "inactive", history_size=1, reporting=True)
    stealthy.predict({"user": [f"u{i}" for i in range(limits.MAX_CATEGORIES + 50)]})
    assert stealthy.diagnostics()[0]["features"] == {"user": "(other)"}
    assert len(stealthy.engine.converter.schema.categories[0]) == limits.MAX_CATEGORIES + 1


@pytest.fixture(scope="module", params=["auto", "linear"])
def trained(request):
    stealthy = Stealthy(request.param)
    at_once(stealthy, *flipping(400))
    return stealthy


@given(st.dictionaries(st.sampled_from(["x0", "x1", "x2"]), st.none() | st.floats()))
def test_any_numbers_give_a_finite_prediction(trained, row):
    prediction = trained.predict_one(row)
    assert math.isclose(sum(prediction.probabilities.values()), 1, rel_tol=1e-6)
    trained.label_one(prediction.id, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"warmup": 5}, "unknown setting 'warmup'; choose from: .*warmup_size"),
        ({"model": "xgb"}, "unknown model 'xgb'; choose from: auto, hoeffding"),
        ({"task": "rank"}, "unknown task 'rank'; choose from: auto, classify, regress"),
        ({"warmup_size": 0}, "invalid warmup_size"),
        ({"period": "soon"}, "neither a number of rows nor a duration"),
        ({"period": "7d"}, "name the column that holds the time"),
        ({"window": 10**9}, "above the limit"),
        ({"detector": "ddm", "detector_settings": {"delta": 1}}, "detector ddm: unknown setting"),
        ({"detector": object()}, "must be a name or a Detector"),
        ({"model": "nsvm", "task": "regress"}, "cannot regress"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(SettingError, match=message):
        Stealthy(**options)
