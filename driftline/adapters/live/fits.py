"""Runs fits in a child process, where they cannot hold the GIL or take the server down with them.

Jobs are pickled only on their way through the private pipe; nothing is stored in that form.
"""

import contextlib
import logging
import os
import pickle
import subprocess
import sys
import threading
import time

from driftline.adapters.live.journal import Install
from driftline.pipeline.training.fit import FitJob

log = logging.getLogger(__name__)

_NICENESS = 5  # answers come first, but a busy machine must not starve the fit


class FitProcess:
    """Runs one job at a time. The child is kept for the next, and replaced if it dies."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._turn = threading.Lock()

    def start(self) -> "subprocess.Popen[bytes]":
        """Optional: lets the child do its imports before the first fit."""
        if self._child is None or self._child.poll() is not None:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                process_group=0 if os.name == "posix" else None,  # Ctrl-C is for the parent
            )
        return self._child

    def run(self, job: FitJob) -> Install:
        with self._turn:
            child = self.start()
            assert child.stdin and child.stdout
            try:
                # Protocol 5 writes arrays straight to the pipe, with the GIL released.
                pickle.dump(job, child.stdin, protocol=5)
                child.stdin.flush()
                return Install(pickle.load(child.stdout))
            except (OSError, EOFError, pickle.UnpicklingError):
                child.kill()
                raise ChildProcessError(f"its process ended with status {child.wait()}") from None
            except BaseException:
                self.close()  # half a job is in the pipe
                raise

    def close(self) -> None:
        if self._child is not None:
            self._child.kill()
            self._child.wait()


class BackgroundFit:
    """Starts at once. A fit that crashes still has a result, which says that it failed.

    `result` is read back from `entry`, so that the engine gets exactly what a replay would.
    """

    def __init__(self, job: FitJob, process: FitProcess) -> None:
        self.entry, self.result = Install(b""), job.failed("unfinished")
        self.seconds, self.done = 0.0, False
        threading.Thread(target=self._await, args=(job, process), name="fit", daemon=True).start()

    def _await(self, job: FitJob, process: FitProcess) -> None:
        started = time.perf_counter()
        try:
            self.entry = process.run(job)
            self.result = self.entry.result()
        except BaseException as error:
            log.warning("the fit crashed: %r", error)
            self.result = job.failed(f"{type(error).__name__}: {error}")
            self.entry = Install.of(self.result)
        self.seconds, self.done = time.perf_counter() - started, True


def _work() -> None:
    results = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # libraries print

    def fit(job: FitJob) -> None:
        try:
            entry = Install.of(job.run())
        except BaseException as error:
            entry = Install.of(job.failed(f"{type(error).__name__}: {error}"))
        pickle.dump(entry.packed, results)
        results.flush()

    # The pipe is watched during a fit too: it closes when the parent dies.
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            threading.Thread(target=fit, args=(pickle.load(sys.stdin.buffer),), daemon=True).start()
    os._exit(0)


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    _work()
