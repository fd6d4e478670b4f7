"""Which columns are taken for entities, and what a user can say about it."""

import numpy as np
import pytest

from driftline import Stealthy
from driftline.core.errors import DataError, SettingError
from driftline.core.limits import MAX_CATEGORIES, MAX_NAMED_ENTITIES
from driftline.pipeline.events import Notice
from tests.features.streams import backtested, feed, records, reloaded, sales, visits
from tests.pipeline.streams import of_kind

LIGHT = {"model": "hoeffding", "detector": "inactive"}


def entities(columns, y, **options):
    return backtested(columns, y, **LIGHT, **options).stealthy.status().entities


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("spell", [lambda key: 1_000 + key, "c{}".format], ids=["int", "str"])
def test_an_id_is_found_whatever_its_name(spell, classes):
    columns, y = visits(classes=classes, spell=spell)
    columns["f7"] = columns.pop("customer")
    assert entities(columns, y) == ["f7"]


def test_a_live_stream_finds_what_a_table_does_and_says_so():
    columns, y = visits(spell=int)
    stealthy = Stealthy(**LIGHT, time="at")
    feed(stealthy, records(columns), y, len(y))
    assert stealthy.status().entities == entities(columns, y) == ["customer"]
    assert "Entities: customer." in [notice.summary for notice in of_kind(stealthy, Notice)]


def test_a_panel_is_keyed_by_its_pair():
    assert entities(*sales())[0] == "shop+item"


@pytest.mark.parametrize("spell", [int, "o{}".format], ids=["int", "str"])
def test_an_id_that_never_repeats_is_no_entity(spell):
    columns, y = visits()
    order = np.array([spell(number) for number in np.random.default_rng(0).permutation(len(y))])
    assert entities(columns | {"order_id": order}, y) == ["customer"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", [lambda age: age / 20, lambda age: np.sin(age / 10), np.sign])
def test_a_quantity_in_whole_numbers_is_no_entity(shape, seed):
    rng = np.random.default_rng(seed)
    age, a = rng.integers(-60, 60, 3_000), rng.normal(size=3_000)
    columns = {"age": age + 70, "units": rng.poisson(30, 3_000), "a": a}
    assert entities(columns, shape(age) + 0.3 * a + rng.normal(0, 0.3, 3_000)) == []


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("none", []),
        ("item", ["item"]),
        ("item, shop + item,item+shop", ["item", "item+shop"]),
        (["shop", "price"], ["shop", "price"]),
    ],
)
def test_the_option_overrides_the_search(option, expected):
    assert entities(*sales(days=50), entities=option) == expected


@pytest.mark.parametrize(
    ("name", "value", "problem"),
    [
        ("entities", "shop,,item", "has an empty name"),
        ("entities", "shop+", "has an empty name"),
        ("entities", [f"c{i}" for i in range(MAX_NAMED_ENTITIES + 1)], "more than the limit"),
        ("memory", "lots", "is not a size such as"),
        ("memory", -1, "is not a size such as"),
        ("memory", "500", "is less than"),
        ("timezone", "Europe/Atlantis", "is not a zone such as"),
        ("timezone", "Europe", "is not a zone such as"),
        ("timezone", "", "is not a zone such as"),
    ],
)
def test_a_bad_option_is_refused_at_once_by_name(name, value, problem):
    with pytest.raises(SettingError, match=f"^{name}: .*{problem}"):
        Stealthy(**{name: value})
    stealthy = Stealthy()
    with pytest.raises(SettingError, match=f"^{name}: .*{problem}"):
        stealthy.adjust(**{name: value})
    assert stealthy.options.settings() == Stealthy().options.settings()


def test_an_unknown_entity_stops_a_backtest_and_is_a_notice_in_a_live_stream():
    columns, y = visits(1_100)
    with pytest.raises(DataError, match=r"no column 'client' \(entities\).*customer"):
        entities(columns, y, entities="client")
    stealthy = Stealthy(**LIGHT, time="at", entities="client,customer")
    feed(stealthy, records(columns), y, len(y))
    assert stealthy.status().entities == ["customer"]
    assert any("'client'" in notice.summary for notice in of_kind(stealthy, Notice))


@pytest.mark.slow
def test_keys_past_the_limit_on_categories_keep_histories_of_their_own():
    count, again = MAX_CATEGORIES + 1_500, 3_000
    rows = [{"user": f"u{number}"} for number in range(count)]
    y = np.random.default_rng(0).integers(2, size=count)
    stealthy = Stealthy("linear", "inactive", entities="user", with_histories=True)
    feed(stealthy, rows, y, count, delay=0)
    assert len(stealthy.engine.layout.values[0]) < count - 1_000
    found = reloaded(stealthy).predict([*rows[-again:], {"user": "new"}]).histories
    positive = stealthy.classes[stealthy.engine.layout.plan.positive]
    np.testing.assert_array_equal(found["user.label.last"], [*(y[-again:] == positive), np.nan])
    assert set(found["user.since_row"][:-1]) == {again}


@pytest.mark.slow
def test_very_many_whole_numbers_are_an_id_unless_their_order_matters():
    rng, size = np.random.default_rng(0), 21_000
    who, cents = rng.integers(100_000, size=(2, size))
    y = rng.random(size) < cents / 200_000
    assert entities({"who": who, "cents": cents}, y, window=size) == ["who"]
