"""What the loop relies on, checked for each name in the registry."""

import copy
import io
import subprocess
import sys
from functools import cache, reduce
from operator import getitem

import numba
import numpy as np
import pytest
from river import linear_model, preprocessing, tree
from sklearn.linear_model import LogisticRegression, SGDRegressor

import driftline
from driftline import models
from driftline.core.errors import StateError
from driftline.core.rows import CATEGORICAL, NUMERIC
from driftline.state import archive
from tests.models.streams import error, fitted, mixed, restored, saved, served

QUICK = {"mlp": {"steps": 200}, "lightgbm": {"rounds": 30}, "hoeffding": {"grace_period": 30}}
ESTIMATORS = {
    ("sklearn", True): lambda: {"estimator": LogisticRegression()},
    ("sklearn", False): lambda: {"estimator": SGDRegressor(), "partial_fit_every": 16},
    ("river", True): lambda: {"estimator": tree.HoeffdingTreeClassifier()},
    ("river", False): lambda: {
        "estimator": preprocessing.StandardScaler() | linear_model.LinearRegression()
    },
}


def make(name, classes):
    settings = ESTIMATORS.get((name, classes > 0), lambda: QUICK.get(name, {}))
    return models.create(name, **settings())


CASES = [
    (name, classes)
    for name in models.names()
    for classes, task in ((3, "classify"), (0, "regress"))
    if task in make(name, classes).tasks
]
BUILT_IN = [case for case in CASES if case[0] not in ("sklearn", "river")]
every = pytest.mark.parametrize(("name", "classes"), CASES)


@cache
def _trained(name, classes):
    return fitted(make(name, classes), *mixed(600, classes))


def trained(name, classes):
    return copy.deepcopy(_trained(name, classes))


def frozen(model):
    return archive.to_bytes(saved(model))


def assert_valid(answers, layout):
    assert answers.shape[1] == layout.outputs and np.isfinite(answers).all()
    if layout.classes:
        assert answers.min() >= 0
        np.testing.assert_allclose(answers.sum(axis=1), 1, atol=1e-6)


@every
def test_learns(name, classes):
    x, y, layout = mixed(300, classes, seed=1)
    answers, _ = served(trained(name, classes), x, y)
    assert_valid(answers, layout)
    assert error(answers, y) < (0.5 if classes else 0.6)  # guessing scores 0.67, or 1


@every
@pytest.mark.parametrize("delay", [0, 17])
@pytest.mark.slow
def test_cuts_and_restores_change_no_bit(name, classes, delay):
    x, y, _ = mixed(400, classes, seed=1)
    cuts = np.sort(np.r_[1, 2, 2, np.random.default_rng(delay).integers(0, 800, 12)])
    whole, model = served(trained(name, classes), x, y, delay)
    pieces, twin = served(trained(name, classes), x, y, delay, cuts, between=restored)
    np.testing.assert_array_equal(pieces, whole)
    if (name, classes) in BUILT_IN:
        assert frozen(twin) == frozen(model)


@every
def test_predict_is_pure_and_the_same_row_by_row(name, classes):
    model, (x, _, _) = trained(name, classes), mixed(40, classes, seed=2)
    before = frozen(model) if (name, classes) in BUILT_IN else None
    singly = np.concatenate([model.predict(x[i : i + 1]) for i in range(len(x))])
    np.testing.assert_array_equal(model.predict(x), singly)
    assert before is None or frozen(model) == before


def hourly(model, x, first):
    rows = model.blank_rows(len(x))._replace(x=x, number=first + np.arange(len(x)))
    return rows._replace(time=3_600.0 * rows.number)


def serving_hourly(name, classes, count):
    """A fitted model that has served `count` rows of a daily cycle, and the 30 rows after them."""
    model, (x, y, _) = trained(name, classes), mixed(400, classes, seed=1)
    x[:, 3] = np.sin(np.arange(400) * np.pi / 12)
    y = y if classes else y + 5 * x[:, 3]
    if count:
        labels = np.column_stack([np.full(count, np.nan), y[:count]]).ravel()
        model.run(hourly(model, x[:count], 0), np.arange(count).repeat(2), labels)
    return model, x[count : count + 30]


def run_answers(model, rows):
    model.run(rows, np.arange(rows.size), np.full(rows.size, np.nan))
    return rows.answer


@every
@pytest.mark.parametrize("count", [0, 370])
def test_peeking_in_sequence_gives_what_run_gives_and_changes_nothing(name, classes, count):
    model, x = serving_hourly(name, classes, count)
    untouched, rows = copy.deepcopy(model), hourly(model, x, count)
    model.peek(rows, in_sequence=True)
    if (name, classes) in BUILT_IN:
        assert frozen(model) == frozen(untouched)
    for each in (untouched, model):
        np.testing.assert_array_equal(rows.answer, run_answers(each, hourly(model, x, count)))


@every
def test_peeking_out_of_sequence_answers_each_row_as_if_it_came_next(name, classes):
    model, x = serving_hourly(name, classes, 370)
    untouched, rows = copy.deepcopy(model), hourly(model, x, 370)
    rows.number[:] = 370
    model.peek(rows, in_sequence=False)
    if (name, classes) in BUILT_IN:
        assert frozen(model) == frozen(untouched)
    for i in (0, 1, 29):
        alone = hourly(model, x[i : i + 1], 370)._replace(time=rows.time[i : i + 1])
        np.testing.assert_array_equal(rows.answer[i], run_answers(copy.deepcopy(model), alone)[0])


@pytest.mark.parametrize("name", ["auto", "lightgbm"])
@pytest.mark.parametrize("classes", [0, 3, 70])
def test_the_fitted_trees_alone_give_the_model_as_it_was_fitted(name, classes):
    model, (x, y, layout) = trained(name, classes), mixed(200, classes, seed=1)
    trees = served(trained(name, classes), x, y)[1].fitted_trees()
    twin = model.fresh().start(layout, model.seed)
    twin.set_fitted_trees(trees)
    assert frozen(twin) == frozen(model)
    np.testing.assert_array_equal(served(twin, x, y)[0], served(model, x, y)[0])


@every
def test_the_same_seed_gives_the_same_model(name, classes):
    x, y, layout = mixed(600, classes)
    again = fitted(make(name, classes), x, y, layout)
    np.testing.assert_array_equal(again.predict(x), trained(name, classes).predict(x))


@every
def test_later_labels_change_no_earlier_answer(name, classes):
    x, y, _ = mixed(200, classes, seed=1)
    first, _ = served(trained(name, classes), x, y, delay=5)
    second, _ = served(trained(name, classes), x, np.r_[y[:100], y[:100]], delay=5)
    np.testing.assert_array_equal(first[:106], second[:106])


@every
def test_columns_and_classes_can_be_added(name, classes):
    model, (x, y, layout) = trained(name, classes), mixed(300, classes, seed=1)
    wider = layout._replace(
        names=(*layout.names, "e", "f", "g"),
        kinds=(*layout.kinds, CATEGORICAL, NUMERIC, NUMERIC),
        classes=classes and classes + 2,
    )
    model.grow(wider)
    y[::50] = 4
    x = np.column_stack([x, y.round() % 5, y + x[:, 3], np.ones(len(x))])
    answers, _ = served(model, x, y, cuts=[100], between=restored)
    assert_valid(answers, wider)
    assert error(answers, y) < (0.5 if classes else 0.7)


@every
@pytest.mark.slow
def test_in_the_loop_a_growing_stream_survives_cuts_and_saves(name, classes):
    x, y, _ = mixed(900, classes)
    rows = [{"a": a, "b": b, "c": f"kind {c}"} for a, b, c, _ in x.tolist()]
    for row, label in zip(rows[400:], y[400:], strict=True):
        row |= {"late": label, "text": f"hint {round(label)}"}
    y[500::9] = 7

    def answers(cuts):
        task = "classify" if classes else "regress"
        stealthy = driftline.Stealthy(make(name, classes), "adwin", "gf_exp", period=300, task=task)
        for part in np.split(np.arange(900), cuts):
            after = range(1, len(part) + 1)
            yield from stealthy.process([rows[i] for i in part], part, part, y[part], after)
            stealthy = driftline.Stealthy.from_bytes(stealthy.to_bytes(True), True)
        assert "failed" not in [getattr(event, "outcome", None) for event in stealthy.events]

    assert list(answers([1, 2, 130, 400, 401, 555, 777])) == list(answers([]))


def _one_label(x, y):
    y[:] = 1


def _absent_class(x, y):
    y[y == 0] = 2


def _empty_column(x, y):
    x[:, [0, 2]] = np.nan


def _nothing_known(x, y):
    x[:] = np.nan


def _constant(x, y):
    x[:] = 3


def _huge(x, y):
    x[::7, 0], x[::11, 1], x[:, 3] = 1e30, -1e30, x[:, 3] * 1e-300


def _many_categories(x, y):
    x[:, 2] = np.arange(len(x)) * 100


@pytest.mark.parametrize(("name", "classes"), BUILT_IN)
@pytest.mark.parametrize(
    "spoil",
    [_one_label, _absent_class, _empty_column, _nothing_known, _constant, _huge, _many_categories],
)
def test_awkward_rows_get_finite_answers(name, classes, spoil):
    usual, usual_y, layout = mixed(150, classes)
    x, y = usual.copy(), usual_y.copy()
    spoil(x, y)
    assert_valid(served(trained(name, classes), x, y)[0], layout)
    model = restored(fitted(make(name, classes), x, y, layout))
    assert_valid(served(model, np.r_[x, usual], np.r_[y, usual_y])[0], layout)


@pytest.mark.parametrize(("name", "classes"), BUILT_IN)
def test_two_rows_are_enough_to_fit(name, classes):
    x, _, layout = mixed(10, classes)
    assert_valid(fitted(make(name, classes), x[:2], np.array([0.0, 1]), layout).predict(x), layout)


@pytest.mark.parametrize("name", [name for name, classes in BUILT_IN if not classes])
@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e29), (0, 1e-9)])
def test_the_targets_unit_does_not_matter(name, offset, scale):
    x, y, layout = mixed(900, 0)
    y = offset + scale * y
    model = fitted(make(name, 0), x[:600], y[:600], layout)
    assert error(served(model, x[600:], y[600:])[0], y[600:]) < 0.6


# These two follow the latest rows by design, whatever their weight.
@pytest.mark.parametrize(
    ("name", "classes"), [case for case in CASES if case[0] not in ("dwm", "condor")]
)
def test_weights_decide_between_two_concepts(name, classes):
    x, y, layout = mixed(1_200, classes)
    heavy = np.arange(len(y)) % 2 == 0
    taught = np.where(heavy, y, 2 - y)
    model = fitted(make(name, classes), x, taught, layout, np.where(heavy, 1, 0.001))
    answers = model.predict(x)
    assert error(answers, y) < 0.6 * error(answers, 2 - y)


def _arrays(state, path=()):
    for key, value in state.items():
        if isinstance(value, dict):
            yield from _arrays(value, (*path, key))
        elif isinstance(value, np.ndarray) and value.size:
            yield (*path, key)


@pytest.mark.parametrize(("name", "classes"), BUILT_IN)
def test_arrays_from_a_file_need_no_other_compiled_kernels(name, classes):
    model = served(trained(name, classes), *mixed(20, classes)[:2])[1]
    before, after = saved(model), saved(restored(model, archive.read(io.BytesIO(frozen(model)))))
    for path in _arrays(before):
        old, new = (reduce(getitem, path, state) for state in (before, after))
        assert numba.typeof(old) == numba.typeof(new), path


def _damaged(state, path, damage):
    state = parent = copy.deepcopy(state)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = damage(parent[path[-1]])
    return state


@pytest.mark.parametrize(("name", "classes"), BUILT_IN)
def test_damaged_state_is_refused_or_harmless(name, classes):
    """With NUMBA_DISABLE_JIT=1, any stray index shows as an error."""
    model, (x, y, _) = trained(name, classes), mixed(60, classes, seed=1)
    for path in _arrays(saved(model)):
        with pytest.raises(StateError):
            restored(model, _damaged(saved(model), path, lambda array: array[None]))
        damages = [lambda array: array[:-1], lambda array: array[..., :-1]]
        damages += [
            lambda array, value=value: np.full_like(array, np.array(value).astype(array.dtype))
            for value in (-(2**31), 2**31 - 1, 0)
        ]
        for damage in damages:
            try:
                twin = restored(model, _damaged(saved(model), path, damage))
            except StateError:
                continue
            with np.errstate(all="ignore"):
                assert served(twin, x, y)[0].shape == (60, model.layout.outputs)


@pytest.mark.slow
def test_saved_models_predict_without_the_libraries_that_fitted_them(tmp_path):
    x, y, _ = mixed(300, 3)
    names = ["lightgbm", "linear", "mlp", "nsvm"]
    for name in names:
        stealthy = driftline.Stealthy(name, "inactive", "since_drift")
        stealthy.process(x, None, range(len(y)), y)
        stealthy.save(tmp_path / name)
    script = (
        "import sys, driftline\n"
        f"for name in {names}:\n"
        "    assert driftline.load(name).predict([[0.0] * 4]).model_version[0] == 1\n"
        "assert not {'sklearn', 'lightgbm'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("name", ["hoeffding", "nsvm", "lightgbm"])
@pytest.mark.slow
def test_adwin_beats_no_detector_on_insects(name, data_dir):
    import polars

    data = polars.read_parquet(data_dir / "insects_gradual.parquet")
    inactive, adwin = (
        driftline.backtest(data, "target", model=name, detector=detector, policy="since_drift")
        for detector in ("inactive", "adwin")
    )
    assert adwin.metrics["accuracy"] > inactive.metrics["accuracy"]
