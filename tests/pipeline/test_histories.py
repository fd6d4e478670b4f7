"""History features use only what was known when a row was answered, and the models gain by them."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from driftline import Stealthy
from driftline.core.limits import MAX_TEXT
from driftline.core.sample import Sample
from driftline.pipeline.review import FIRST_REVIEW
from tests.features.streams import (
    DAY,
    HOUR,
    START,
    backtested,
    feed,
    loss,
    records,
    reloaded,
    reviews,
    sales,
    visits,
)
from tests.pipeline.streams import play, shuffled_arrivals

SIZE = 2_000
SETUPS = {
    "two classes": (lambda: visits(SIZE, 60), {"time": "at"}),
    "four classes": (lambda: visits(SIZE, 60, classes=4), {"time": "at"}),
    "a panel": (lambda: sales(SIZE // 20, 4, 5), {"time": "at", "timezone": "Asia/Tokyo"}),
    "text": (lambda: reviews(SIZE), {}),
    "hoeffding": (lambda: visits(SIZE, 60, classes=0), {"time": "at", "model": "hoeffding"}),
}


@pytest.fixture(params=SETUPS)
def setup(request):
    generate, options = SETUPS[request.param]
    columns, y = generate()
    return records(columns), y.tolist(), lambda: Stealthy(with_histories=True, **options)


@pytest.mark.slow
def test_later_rows_and_labels_change_no_earlier_feature_or_answer(setup):
    (rows, labels, new), change, delay = setup, 700, 100  # a review falls between the two
    stop = change + 300
    expected = feed(new(), rows, labels, stop, delay)
    assert expected[change].histories
    other_labels, other_rows = (cells[:change] + cells[::-1] for cells in (labels, rows))
    for changed, first_affected in (
        (feed(new(), rows, other_labels, stop, delay), change + delay + 1),
        (feed(new(), other_rows, labels, stop, delay), change),
    ):
        assert changed[:first_affected] == expected[:first_affected]
        assert changed[-1].histories != expected[-1].histories


@pytest.mark.slow
def test_cuts_and_reloads_change_no_feature_or_answer(setup):
    rows, labels, new = setup
    stream, rng = (rows[:1_200], labels, shuffled_arrivals(1_200)), np.random.default_rng(1)
    whole, expected = play(new(), *stream, [])
    assert expected[-1].histories
    for cuts, between in ((400, lambda stealthy: stealthy), (6, reloaded)):
        cut, predictions = play(new(), *stream, rng.integers(0, 1_200, cuts).tolist(), between)
        assert predictions == expected
        assert (cut.events, cut.status()) == (whole.events, whole.status())
        assert cut.to_bytes() == whole.to_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"detector": "inactive"}, {"react_every": 500}], ids=str)
def test_features_do_not_depend_on_how_long_fits_take(options):
    columns, y = visits(1_500, 60)
    rows, options = records(columns), options | {"time": "at", "with_histories": True}
    prompt, stalled = (
        [one.histories for one in feed(Stealthy(background_fits=late, **options), rows, y, len(y))]
        for late in (False, True)
    )
    assert prompt[-1]
    assert [row for row in range(len(y)) if prompt[row] != stalled[row]] == []


@pytest.mark.slow
def test_peek_gives_what_predict_will_and_leaves_no_trace(setup):
    rows, labels, new = setup
    stealthy = new()
    feed(stealthy, rows, labels, 1_100)
    asked = [*rows[1_100:1_200], {}, *[rows[1_200] | {"customer": "new", "shop": 99}] * 2]
    asked = [{name: row[name] for name in row.keys() & rows[0].keys()} for row in asked]
    before, peeked = stealthy.to_bytes(), list(stealthy.peek(asked))
    assert stealthy.to_bytes() == before
    served = list(stealthy.predict(asked))
    assert [one.histories for one in peeked] == [one.histories for one in served]
    assert [one.prediction for one in peeked] == [one.prediction for one in served]
    assert [one.probabilities for one in peeked] == [one.probabilities for one in served]


@pytest.mark.slow
@pytest.mark.parametrize("classes", [0, 2])
def test_a_row_is_trained_on_the_values_it_was_served_with(classes):
    columns, y = visits(3_500, 60, classes)
    result = backtested(columns, y, 150, with_histories=True)
    parts, engine = result.pieces[0].predictions.features, result.stealthy.engine
    served = result.pieces[0].predictions.histories
    first = min(part.places[0] for part in parts if part.plan == engine.layout.plan)
    result.stealthy.engine.background_fits = True
    result.stealthy.request_fit()
    job = result.stealthy.fit_job()
    for rows in (job.rows, Sample.joined(job.kept)):
        rows = rows.take(rows.number >= first)
        assert rows.size > 500
        for name, trained in zip(engine.layout.plan.names, rows.entity_features.T, strict=True):
            np.testing.assert_array_equal(trained, served[name][rows.number], err_msg=name)


def test_rows_from_before_an_entity_was_found_get_only_what_was_known_then():
    (columns, y), delay = visits(600, 20), 50
    stealthy = backtested(columns, y, delay, model="hoeffding").stealthy
    rows, plan = stealthy.engine.window.all(), stealthy.engine.layout.plan
    assert rows.size == len(y) > FIRST_REVIEW
    expected, last, is_positive = [], {}, y == stealthy.classes[plan.positive]
    for row, who in enumerate(columns["customer"]):
        expected.append(last.get(who, (0, np.nan))[1])
        if (known := row - delay) >= 0:
            key, label = columns["customer"][known], (columns["at"][known], is_positive[known])
            last[key] = max(last.get(key, label), label)
    found = rows.entity_features[:, plan.names.index("customer.label.last")]
    np.testing.assert_array_equal(found, expected)


def test_repeated_and_rejected_rows_leave_the_features_of_the_others_in_their_places():
    columns, y = visits(700, 20, classes=3)
    rows = records(columns)
    stealthy = Stealthy("hoeffding", time="at", entities="customer", with_histories=True)
    feed(stealthy, rows, y, 600)
    expected = list(reloaded(stealthy).predict(rows[600:603], [600, 601, 602]))
    assert expected[0].histories["customer.label.last"] in stealthy.classes
    mixed = [{"a": "many"}, rows[600], rows[599], rows[601], rows[601], {"a": "few"}, rows[602]]
    served = stealthy.process(mixed, ["x", 600, 599, 601, 601, "y", 602], (), (), skip_bad=True)
    assert [served[0], served[2], served[-1]] == expected
    assert (served[1].histories, served[3].histories) == (None, None)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [0, 2])
@pytest.mark.parametrize("model", ["auto", "lightgbm", "hoeffding"])
def test_models_do_better_with_entities(model, classes):
    stream = visits(4_000, 300, classes, spell=int)
    del stream[0]["amount"]  # which half tells who it is
    assert loss(*stream, model=model) < 0.75 * loss(*stream, model=model, entities="none")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("joiner", "kinds"), [(" ", {}), ("/", {"note": "text"})], ids=["found", "declared"]
)
def test_free_text_is_read_as_words(joiner, kinds):
    assert loss(*reviews(joiner=joiner), columns=kinds) < 0.1


@pytest.mark.slow
def test_the_day_of_the_month_is_learned():
    rng = np.random.default_rng(0)
    at = START + np.sort(rng.uniform(0, 500 * DAY, 4_000))
    is_payday = np.array([datetime.fromtimestamp(time, UTC).day in (1, 15, 16, 25) for time in at])
    y = 10.0 * is_payday + rng.normal(0, 0.3, len(at))
    # Labels are two days late, so the latest ones do not give it away.
    error = loss({"at": at, "a": rng.normal(size=len(at))}, y, label_delay="2d")
    assert error < 0.4 * np.abs(y - np.median(y)).mean()


@pytest.mark.slow
def test_opening_hours_are_learned_on_the_local_clock():
    rng, name = np.random.default_rng(0), "America/New_York"
    days = np.sort(rng.uniform(0, 90, 2_500)).astype(int)  # the clocks change on day 69
    at = np.sort(START + DAY * days + rng.uniform(12 * HOUR, 15 * HOUR, len(days)))
    y = np.array([datetime.fromtimestamp(time, ZoneInfo(name)).hour >= 9 for time in at])
    options = {"last": int(np.sum(days >= 69)), "label_delay": "14d", "model": "lightgbm"}
    local, utc = (loss({"at": at}, y, timezone=zone, **options) for zone in (name, "UTC"))
    assert local < 0.05 < 0.15 < utc


def test_a_text_past_the_limit_is_served_and_its_first_words_count():
    columns, y = reviews(1_000)
    columns["note"] = np.char.add(columns["note"], " and so on" * MAX_TEXT)
    assert loss(columns, y, last=300, model="lightgbm", columns={"note": "text"}) < 0.2


@pytest.mark.parametrize("model", ["linear", "hoeffding"])
def test_histories_that_do_not_help_stay_out_of_a_simple_model(model):
    columns, _ = visits(3_000, 300)
    y = columns["a"] + np.random.default_rng(1).normal(0, 0.3, 3_000)
    columns["customer_id"] = np.unique(columns.pop("customer"), return_inverse=True)[1]
    engine = backtested(columns, y, model=model).stealthy.engine
    assert engine.layout.plan.entities[0].name == "customer_id"
    assert engine.parts.model.layout.names == engine.layout.names


@pytest.mark.slow
def test_among_many_classes_a_keys_own_class_is_found():
    rng = np.random.default_rng(0)
    shop = rng.integers(600, size=8_000)
    y = np.where(
        rng.random(8_000) < 0.1, rng.integers(40, size=8_000), rng.integers(40, size=600)[shop]
    )
    assert loss({"shop": shop, "a": rng.normal(size=8_000)}, y, task="classify") < 0.13


@pytest.mark.slow
def test_an_absurd_first_label_of_a_key_spoils_no_other_key():
    columns, y = visits(4_000, 300, classes=0)
    columns["customer"][1_500], spoilt = "new", y.copy()
    columns["customer"][1_600::200] = "new"
    spoilt[1_500] = 1e9
    others = (np.arange(4_000) >= 3_000) & (columns["customer"] != "new")
    clean, after = (backtested(columns, labels).errors[others].mean() for labels in (y, spoilt))
    assert after < 1.1 * clean


@pytest.mark.slow
def test_repeated_absurd_labels_spoil_no_ordinary_answer():
    columns, y = visits(3_000, 100, classes=0)
    spoilt = np.where(np.arange(len(y)) % 200 == 50, 1e9, y)
    clean, after = (np.median(backtested(columns, one).errors[1_000:]) for one in (y, spoilt))
    assert after < 1.5 * clean


def test_text_without_spaces_is_found_in_chinese():
    rng = np.random.default_rng(0)
    y, filler = rng.integers(2, size=1_500), rng.integers(0x5000, 0x5100, (1_500, 5))
    texts = [
        "好坏"[label] + "".join(map(chr, codes)) for label, codes in zip(y, filler, strict=True)
    ]
    assert loss({"note": np.array(texts), "a": rng.normal(size=1_500)}, y, last=300) < 0.1


def test_a_few_whole_number_ids_are_an_entity_and_a_wrong_name_is_reported_on_a_change():
    stealthy = backtested(*visits(1_000, 25, spell=int), model="hoeffding").stealthy
    assert stealthy.status().entities == ["customer"]
    stealthy.adjust(entities="Customer")
    assert "No row has had a column 'Customer'" in stealthy.events[-1].summary
