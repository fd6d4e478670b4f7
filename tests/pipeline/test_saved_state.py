"""Saved state opens whole or not at all, and a failed save leaves the last good file."""

import io
import json
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.naive_bayes import GaussianNB

import driftline
from driftline import Stealthy
from driftline.core.errors import StateError
from driftline.state import archive
from tests.pipeline.streams import at_once, flipping, messy


@pytest.fixture(scope="module")
def saved():
    stealthy = Stealthy(time="at")
    at_once(stealthy, *messy(400))
    stealthy.process([{"a": 1.0}], ["waiting"], ["early"], ["yes"])
    return stealthy.to_bytes()


@given(st.data())
def test_a_cut_or_altered_file_is_refused_or_unharmed(saved, data):
    place = data.draw(st.integers(0, len(saved) - 1))
    with pytest.raises(StateError):
        Stealthy.from_bytes(saved[:place])
    altered = bytearray(saved)
    altered[place] ^= data.draw(st.integers(1, 255))
    try:
        opened = Stealthy.from_bytes(bytes(altered))
    except StateError:
        return
    assert opened.to_bytes() == saved  # the byte lay in a part of the zip that holds no state


def leaves(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict) or (isinstance(value, list) and len(value) < 9):
            yield from leaves(value)


@settings(max_examples=150)
@given(st.randoms(use_true_random=True))
@pytest.mark.slow
def test_an_array_of_the_wrong_shape_is_refused_if_durable_and_else_rebuilt(saved, random):
    state = archive.read(io.BytesIO(saved))
    rebuildable = [state["parts"], *(kept["model"]["part"] for kept in state["versions"]["kept"])]
    in_parts = {id(tree) for part in rebuildable for tree, _ in leaves(part)}
    arrays = [(tree, key) for tree, key in leaves(state) if isinstance(tree[key], np.ndarray)]
    if is_durable := random.random() < 0.8:
        unused = (state["training"]["class_buffer"], state["training"]["first_rows"])
        in_parts |= set(map(id, unused))
        models_own = ("history_features", "member_predictions", "model_scores")
        arrays = [(t, k) for t, k in arrays if k not in models_own]
    tree, key = random.choice([(t, k) for t, k in arrays if (id(t) in in_parts) != is_durable])
    tree[key] = random.choice([tree[key][None], np.zeros(tree[key].shape, complex), "text", None])
    if is_durable:
        with pytest.raises(StateError):
            Stealthy.from_bytes(archive.to_bytes(state))
    else:
        opened = Stealthy.from_bytes(archive.to_bytes(state))
        assert opened.status() == Stealthy.from_bytes(saved).status()
        assert opened.predict_one({"a": 1.0}).prediction in opened.classes


def test_running_out_of_memory_is_not_called_damage(saved, monkeypatch):
    def fail(*arguments, **options):
        raise MemoryError

    monkeypatch.setattr(np.lib.format, "read_array", fail)
    with pytest.raises(MemoryError, match="memory ran out"):
        Stealthy.from_bytes(saved)


def test_an_index_out_of_range_is_refused(saved):
    state = archive.read(io.BytesIO(saved))
    state["labelled_rows"]["label"][0] = 99
    with pytest.raises(StateError, match="a stored class is out of range"):
        Stealthy.from_bytes(archive.to_bytes(state))


def test_a_newer_format_is_named_and_left_untouched(tmp_path):
    path = tmp_path / "state"
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("driftline.json", json.dumps({"format": archive.FORMAT_VERSION + 1}))
    before = path.read_bytes()
    with pytest.raises(StateError, match="upgrade driftline"):
        driftline.load(path)
    assert path.read_bytes() == before


def test_only_a_users_own_estimator_is_pickled_and_only_on_request(tmp_path, saved):
    assert {name.split(".")[1] for name in zipfile.ZipFile(io.BytesIO(saved)).namelist()} == {
        "npy",
        "json",
    }
    x, y = flipping(300)
    stealthy, path = Stealthy(GaussianNB()), tmp_path / "state"
    at_once(stealthy, x, y)
    with pytest.raises(StateError, match="allow_pickle"):
        stealthy.save(path)
    assert not list(tmp_path.iterdir())
    stealthy.save(path, allow_pickle=True)
    with pytest.raises(StateError, match="if you trust the file"):
        driftline.load(path)
    assert list(driftline.load(path, allow_pickle=True).predict(x)) == list(stealthy.predict(x))


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_an_interrupted_save_leaves_the_last_good_file(tmp_path, saved, monkeypatch, failure):
    path = tmp_path / "state"
    path.write_bytes(saved)

    def fail(*arguments, **options):
        raise failure

    stealthy = driftline.load(path)
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(type(failure)):
        stealthy.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == saved


@pytest.mark.slow
def test_restoring_takes_less_than_twice_the_files_size(tmp_path):
    stealthy, path = Stealthy("hoeffding", "inactive"), tmp_path / "state"
    at_once(stealthy, np.ones((2, 100)), [0, 1])
    stealthy.predict(np.ones((50_000, 100)))
    stealthy.save(path)
    tracemalloc.start()
    try:
        assert driftline.load(path).status().pending_rows == 50_000
        assert tracemalloc.get_traced_memory()[1] < 2 * path.stat().st_size
    finally:
        tracemalloc.stop()
