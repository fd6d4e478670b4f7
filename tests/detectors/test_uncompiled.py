import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_kernels_match_their_references_as_plain_python():
    """Python checks every index, which compiled code does not."""
    chosen = "its_formulas or least_cost or kl_distance or is_a_ks_test"
    folder = Path(__file__).parent
    files = [folder / f"test_{name}.py" for name in ("sequential", "windows", "unsupervised")]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", chosen, *files],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
