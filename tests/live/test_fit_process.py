import contextlib
import time

import psutil
import pytest

from driftline import Stealthy
from driftline.adapters.live.fits import BackgroundFit, FitProcess
from driftline.adapters.live.journal import Install
from tests.http.servers import LIGHT, Server, events, wait_for

pytestmark = pytest.mark.slow


class Endless:
    def __init__(self, job):
        self.failed = job.failed

    def run(self):
        time.sleep(3_600)


@pytest.fixture
def job():
    loop, rows = Stealthy("linear", "inactive", target="y", background_fits=True), events(200)
    loop.process(rows, None, [row["id"] for row in rows], [row["y"] for row in rows])
    return loop.fit_job()


def test_a_killed_child_fails_its_fit_and_the_next_gives_the_same_model_as_here(job):
    with contextlib.closing(FitProcess()) as fits:
        child = fits.start()
        fit = BackgroundFit(Endless(job), fits)
        wait_for(fits._turn.locked)
        time.sleep(0.1)
        child.kill()
        wait_for(lambda: fit.done)
        assert fit.result.outcome == "failed"
        assert "its process ended" in fit.result.summary
        assert fits.run(job) == Install.of(job.run())


def test_the_child_does_not_outlive_a_killed_server(tmp_path):
    server = Server(tmp_path / "log", "--state", tmp_path / "state", *LIGHT)
    children = psutil.Process(server.process.pid).children()
    server.kill()
    (child,) = children
    with contextlib.suppress(psutil.NoSuchProcess):
        wait_for(lambda: child.status() == psutil.STATUS_ZOMBIE)
