"""A state that other code saved opens whole: what cannot be read is rebuilt from the rows."""

import io

import numpy as np
import pytest

from driftline import Stealthy, models
from driftline.state import archive
from tests.pipeline.streams import at_once, flipping

SIZE = 3_000


def rename_fields(part):
    part["state"] = {f"old_{name}": value for name, value in part["state"].items()} or None


def raise_revision(part):
    part["revision"] += 1


def edited(stealthy, edit):
    state = archive.read(io.BytesIO(stealthy.to_bytes()))
    for part in [
        *state["parts"].values(),
        *(v["model"]["part"] for v in state["versions"]["kept"]),
    ]:
        if part["state"] is not None:
            edit(part)
    return Stealthy.from_bytes(archive.to_bytes(state))


def loss(stealthy, x, y):
    errors = np.abs(np.array(at_once(stealthy, x, y).prediction) - y)
    return errors.mean()


@pytest.mark.parametrize("edit", [rename_fields, raise_revision])
@pytest.mark.parametrize("name", sorted(set(models.names()) - {"sklearn", "river"}))
@pytest.mark.slow
def test_parts_of_another_revision_are_rebuilt(name, edit):
    x, y = flipping(SIZE + 1_000, flip=800, regress=name not in ("dwm", "nsvm"))
    stealthy = Stealthy(name)
    at_once(stealthy, x[:SIZE], y[:SIZE])
    stealthy.predict(x[:20], [f"waits-{i}" for i in range(20)])
    opened = edited(stealthy, edit)
    *events, notice = opened.events
    assert events == stealthy.events
    assert "another revision" in notice.summary
    assert (opened.status(), opened.versions()) == (stealthy.status(), stealthy.versions())
    for each in (opened, stealthy):
        each.label([f"waits-{i}" for i in range(20)], -y[:20] if y.dtype == float else 1 - y[:20])
    assert loss(opened, x[SIZE:], y[SIZE:]) <= 1.1 * loss(stealthy, x[SIZE:], y[SIZE:]) + 0.01


def test_fitted_trees_outlive_a_revision_so_a_pinned_version_answers_as_it_did():
    x, y = flipping(SIZE, flip=2_000)
    stealthy = Stealthy("lightgbm", "inactive", "rolling", period=700)
    at_once(stealthy, x, y)
    stealthy.pin(2)
    opened = edited(stealthy, raise_revision)
    assert opened.status().pinned
    for version in (2, 1, 3):
        stealthy.rollback(version)
        opened.rollback(version)
        assert list(opened.peek(x[:50])) == list(stealthy.peek(x[:50]))


def test_a_setting_that_is_gone_is_dropped():
    stealthy = Stealthy("hoeffding")
    at_once(stealthy, *flipping(500))
    opened = edited(stealthy, lambda part: part["settings"].update(retired=1))
    assert opened.status() == stealthy.status()
