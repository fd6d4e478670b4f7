"""States saved in each format, of every built-in part, open whole and carry on."""

import json
import tarfile
from pathlib import Path

import msgspec
import numpy as np
import pytest

from driftline import Stealthy
from driftline.state.archive import FORMAT_VERSION
from tests.fixtures.record import PROBE

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_the_states_of_a_format_open_and_carry_on(version):
    with tarfile.open(FIXTURES / f"format-{version}.tar.xz") as bundle:
        files = {member.name: bundle.extractfile(member).read() for member in bundle}
    names = [name.removesuffix(".state") for name in files if name.endswith(".state")]
    assert "defaults" in names
    for name in names:
        stealthy = Stealthy.from_bytes(files[f"{name}.state"])
        assert not stealthy.engine.was_rebuilt, name
        expected = json.loads(files[f"{name}.json"])
        assert msgspec.to_builtins(stealthy.status()).items() >= expected["status"].items(), name
        answers = [stealthy.peek([row]).served.answer[0] for row in PROBE]
        if (version, name) != (1, "defaults-regression"):  # the peek of 0.1.0 dropped the time
            np.testing.assert_allclose(answers, expected["answers"], 1e-3, 1e-4, err_msg=name)
        stealthy.process(PROBE[:1], ["early"], ["waiting"], [expected["label"]])
        assert stealthy.status().labels == expected["status"]["labels"] + 2, name
