"""Real `driftline serve` processes on free loopback ports."""

import json
import os
import subprocess
import sys
import time

import httpx
import numpy as np

DRIFTLINE = [sys.executable, "-c", "from driftline.adapters.cli import main; main()"]
# Quick to start, and enough to show what the server does.
LIGHT = ["--target", "y", "--model", "linear", "--detector", "inactive"]


def events(count, start=0, labelled=True):
    """The event with a given id is the same in every call."""
    rows = []
    for number in range(start, start + count):
        a, b = np.random.default_rng(number).normal(size=2).tolist()
        label = {"y": "yes" if a + b > 0 else "no"} if labelled else {}
        rows.append({"id": f"e{number}", "a": a, "b": b, **label})
    return rows


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.05)
    return result


class Server:
    def __init__(self, log, *arguments, command=DRIFTLINE, environment=None):
        self.log = log
        with log.open("w") as file:
            self.process = subprocess.Popen(
                [*command, "serve", "--port", "0", *map(str, arguments)],
                stderr=file,
                env=os.environ | (environment or {}),
            )
        self.url = wait_for(self._listening)
        self.http = httpx.Client(base_url=self.url, timeout=300, trust_env=False)

    def _listening(self):
        assert self.process.poll() is None, self.log.read_text()
        lines = self.log.read_text().split("\n")[:-1]
        return next((json.loads(line)["url"] for line in lines if '"url"' in line), None)

    def post(self, path, body=None):
        response = self.http.post(path, json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def status(self):
        return self.http.get("/status").json()

    def settled_status(self):
        """Once no fit is under way, nothing changes between requests."""
        return wait_for(lambda: not (status := self.status())["fitting"] and status)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.http.close()

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)
