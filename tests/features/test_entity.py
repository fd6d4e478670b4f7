"""The compiled histories against the plain ones, feature by feature."""

import numpy as np
import pytest
from msgspec.structs import replace

from driftline.core.entities import Entity, Plan, Usual
from driftline.core.rows import Layout, Rows
from driftline.features.entity import TOP_CLASSES
from driftline.features.histories import Histories, feature_names
from tests.features.plain import PlainHistory
from tests.features.streams import DAY, HOUR, START

COLUMNS, SIZE = ("who", "where", "amount"), 500


def layout_for(classes, is_timed=True, prior_labels=2.0):
    lives = (DAY, 4 * DAY, 14 * DAY, 365 * DAY) if is_timed else (16, 64, 256, 4_096)
    cycles = ("weekday",) * (is_timed and classes <= 2)
    entities = (
        Entity("who", (0,), lives, lives[0], (2,), cycles, prior_labels),
        Entity("who+where", (0, 1), lives, lives[0]),
        Entity("stream", (), lives, lives[0], cycles=cycles),
    )[: 3 if classes <= TOP_CLASSES else 2]  # the stream has more classes than it remembers
    usual = Usual(0.3) if classes else Usual(20.0, 0.8, 0.2, 0.5)
    plan = Plan(entities, (), classes, 1, is_timed, lives[0] / 2, usual)
    labels = tuple(f"k{code}" for code in range(classes))
    layout = Layout(COLUMNS, (0, 0, 0), classes, labels=labels)
    return layout._replace(plan=replace(plan, names=feature_names(plan, layout)))


def stream(layout, seed=0):
    """Rows, and steps in which labels come late, out of order or never. Some keys are missing."""
    rng, rows, classes = np.random.default_rng(seed), Rows.blank(SIZE, layout), layout.classes
    who = rng.integers(12, size=SIZE)
    amount = (1 + who) * rng.lognormal(0, 0.3, SIZE) * np.where(rng.random(SIZE) < 0.03, 20, 1)
    rows.x[:] = np.column_stack([who, rng.integers(2, size=SIZE), amount])
    rows.x[:, :2][rng.random((SIZE, 2)) < 0.05] = np.nan
    rows.time[:] = START + 2 * HOUR * np.arange(SIZE) + rng.integers(-5 * HOUR, 5 * HOUR, SIZE)
    if classes:  # each key has a few of them
        y = (who + rng.integers(min(classes, TOP_CLASSES), size=SIZE)) % classes
    else:
        y = 5 + 3 * who + rng.normal(size=SIZE) + 500 * (rng.random(SIZE) < 0.01)
    steps = [(row, row, np.nan) for row in range(SIZE)]
    steps += [(row + rng.uniform(0, 15), row, y[row]) for row in range(SIZE) if rng.random() < 0.9]
    _, slots, labels = map(np.array, zip(*sorted(steps), strict=True))
    return rows, slots, labels


def compiled(layout, rows, slots, labels):
    Histories(layout).run(rows, slots, labels)
    return dict(zip(layout.plan.names, rows.entity_features.T.copy(), strict=True))


def assert_as_plain(layout, rows, slots, labels):
    plan, served = layout.plan, [{} for _ in range(rows.size)]
    histories = [PlainHistory(entity, plan, COLUMNS, layout.labels) for entity in plan.entities]
    for slot, label in zip(slots.tolist(), labels.tolist(), strict=True):
        row, now = rows.x[slot].tolist(), rows.time[slot].item() if plan.is_timed else slot
        for history in histories:
            if np.isnan(label):
                served[slot] |= history.serve(row, now)
            else:
                level, size = (served[slot].get(f"who.label.{name}") for name in ("level", "size"))
                history.learn(row, now, label, level, size)
    found = compiled(layout, rows, slots, labels)
    assert set().union(*served) == {name for name in found if not name.startswith("time.")}
    for name in sorted(set().union(*served)):
        expected = [features.get(name, np.nan) for features in served]
        np.testing.assert_allclose(found[name], expected, rtol=1e-3, atol=1e-3, err_msg=name)


@pytest.mark.parametrize("is_timed", [True, False], ids=["timed", "by rows"])
@pytest.mark.parametrize(("classes", "prior"), [(2, 2.0), (3, 1.0), (12, 1.0), (0, 0.0), (0, 2.0)])
def test_features_follow_the_formulas(classes, prior, is_timed):
    layout = layout_for(classes, is_timed, prior)
    assert_as_plain(layout, *stream(layout))


def test_a_row_that_lacks_a_number_does_not_stop_its_past_from_fading():
    layout = layout_for(2)
    rows, slots, labels = stream(layout)
    rows.x[::3, 2] = np.nan
    assert_as_plain(layout, rows, slots, labels)


def test_a_positive_label_of_the_very_first_row_counts():
    layout = layout_for(2, is_timed=False)
    rows = Rows.blank(2, layout)
    rows.x[:] = 1
    found = compiled(layout, rows, np.array([0, 0, 1]), np.array([np.nan, 1, np.nan]))
    assert found["who.label.since_positive"][1] == 1


def test_with_many_classes_no_feature_depends_on_the_order_of_their_codes():
    layout, codes = layout_for(6), np.array([4, 2, 5, 0, 3, 1])
    rows, slots, labels = stream(layout)
    is_label, recoded = ~np.isnan(labels), labels.copy()
    recoded[is_label] = codes[labels[is_label].astype(int)]
    first = compiled(layout, rows, slots, labels)
    second = compiled(layout, stream(layout)[0], slots, recoded)
    for name in first:
        expected, known = first[name], ~np.isnan(first[name])
        if name.endswith((".label.last", ".label.top")):
            expected[known] = codes[expected[known].astype(int)]
        elif ".share_k" in name:
            name = f"{name[:-1]}{codes[int(name[-1])]}"
        np.testing.assert_allclose(second[name], expected, rtol=1e-5, err_msg=name)


def test_one_misdated_row_does_not_stop_the_clock_of_its_key():
    layout = layout_for(2)
    rows = Rows.blank(4, layout)
    rows.x[:], rows.time[:] = 1, START + np.array([0, 9_000 * DAY, HOUR, 3 * HOUR])
    found = compiled(layout, rows, np.repeat(np.arange(4), 2), np.tile([np.nan, 1.0], 4))
    assert found["who.since_row"][3] == found["who.since_label"][3] == 2 * HOUR
