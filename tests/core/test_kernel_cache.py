import os
import subprocess
import sys

HELPER = "from driftline.core.jit import kernel\n@kernel\ndef helper(): return {}\n"
CALLER = """
from driftline.core.jit import kernel
from helper import helper
@kernel
def caller(): return helper()
print(caller(), sum(caller.stats.cache_hits.values()))
"""


def test_a_cached_kernel_is_reused_until_a_helper_in_another_file_changes(tmp_path):
    def run(value):
        (tmp_path / "helper.py").write_text(HELPER.format(value))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", tmp_path / "caller.py"]
        return subprocess.check_output(command, env=environment, text=True).split()

    (tmp_path / "caller.py").write_text(CALLER)
    assert [run(1), run(1), run(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
