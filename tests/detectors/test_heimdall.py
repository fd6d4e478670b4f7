"""The example streams of the R package heimdall, by CEFET/RJ, with their marked changes."""

import polars as pl
import pytest

from driftline.detectors import create, names, registry
from driftline.evaluation.scoring import score_alarms
from tests.detectors.streams import drifts

OTHERS = {"auto", "auto_features", "inactive", "passive", "lbdd"}  # lbdd looks at spread
TRAINING = {"add": 192, "aeddm": 192, "ndd": 100}  # the defaults are for longer streams


def read(data_dir, name):
    return pl.read_csv(data_dir / "heimdall" / f"{name}.csv")


@pytest.mark.parametrize(
    "name",
    [name for name in names() if name not in OTHERS and registry.lookup(name).watches != "errors"],
)
@pytest.mark.slow
def test_the_shift_of_the_features_is_found(data_dir, name):
    detector = create(name, training_size=TRAINING[name]) if name in TRAINING else create(name)
    columns = ["serie1", "serie2"] if detector.watches == "features" else "serie1"
    found = drifts(detector.update_many(read(data_dir, "dataset2")[columns]))
    assert score_alarms(found, [249], max_delay=160)[1:] == (0, 0)


@pytest.mark.parametrize("name", ["cusum", "ddm", "eddm", "ecdd", "hddm", "adwin", "page_hinkley"])
def test_the_change_of_the_labels_is_found(data_dir, name):
    frame = read(data_dir, "dataset1")
    errors = (frame["serie1"] * frame["serie2"] > 0) != frame["target"]  # the rule until the change
    found = drifts(create(name).update_many(errors))
    assert score_alarms(found, [249], max_delay=100).misses == 0
    assert found[0] >= 249


def test_the_four_changes_of_one_series_are_found(data_dir):
    values = read(data_dir, "univariate")["serie"]
    members = [{"name": name, "window_size": 100} for name in ("lbdd", "mcdd")]
    found = drifts(create("multi", drifter_list=members).update_many(values))
    assert score_alarms(found, [99, 199, 299, 399], max_delay=99).misses == 0
