import os
import subprocess
import sys

import pytest

from driftline import DriftlineError, Stealthy
from driftline.evaluation import demo
from driftline.models import boosting


@pytest.mark.skipif(sys.platform != "linux", reason="needs LD_LIBRARY_PATH")
@pytest.mark.parametrize(
    "command", [["demo"], ["backtest", "unread.csv", "--target", "y", "--model", "lightgbm"]]
)
@pytest.mark.slow
def test_without_openmp_a_command_that_needs_lightgbm_names_it(command, tmp_path):
    (tmp_path / "libgomp.so.1").touch()  # found first, and cannot be loaded
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    probe = [sys.executable, "-c", "import lightgbm"]
    if not subprocess.run(probe, env=environment, capture_output=True).returncode:
        pytest.skip("this Python brings an OpenMP of its own, as conda's does")
    finished = subprocess.run(
        [sys.executable, "-m", "driftline", *command],
        env=environment,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (finished.returncode, finished.stdout) == (1, "")
    assert "cannot load lightgbm: OpenMP is missing; install libgomp" in finished.stderr


@pytest.mark.parametrize(
    ("model", "detector"),
    [
        *((model, "inactive") for model in ("lightgbm", "linear", "mlp", "nsvm")),
        *(("hoeffding", detector) for detector in ("d3", "outlier")),
    ],
)
def test_a_choice_whose_library_cannot_load_is_refused(model, detector, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(DriftlineError, match=r"cannot load (lightgbm|sklearn)"):
        Stealthy(model, detector)


@pytest.mark.slow
def test_the_demo_shows_no_baseline_whose_fit_failed(monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("no trees")

    monkeypatch.setattr(boosting.LightGBM, "train", fail)
    with pytest.raises(DriftlineError, match=r"could not be fitted: .*no trees"):
        demo.run_demo(model="linear", detector="inactive")
