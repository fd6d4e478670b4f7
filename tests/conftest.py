import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# The first example of a property test may wait for a kernel to compile.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A run started in the background inherits an ignored Ctrl-C, and would pass that on to servers.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data_dir():
    """The folder of benchmark streams, which are not part of the repository."""
    folder = os.environ.get("BENCHMARK_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set BENCHMARK_DATA to the folder of benchmark streams (docs/benchmarks.md)")
    return Path(folder).resolve()
