"""Servers as child processes on loopback."""

import contextlib
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

import httpx
import psutil

DRIFTLINE = [sys.executable, "-c", "from driftline.adapters.cli import main; main()"]


class Running(NamedTuple):
    url: str
    http: httpx.Client
    process: psutil.Process

    def cpu_seconds(self) -> float:
        family = [self.process, *self.process.children(recursive=True)]
        return sum(sum(member.cpu_times()[:4]) for member in family)

    def seconds_fitting(self) -> float:
        metrics = self.http.get("/metrics").text
        return float(metrics.partition("\ndriftline_fit_seconds_sum ")[2].split()[0])

    def wait_for_fits(self) -> None:
        while self.http.get("/status").json()["fitting"]:
            time.sleep(0.02)


@contextlib.contextmanager
def running(command: list[str]) -> Iterator[Running]:
    """A free port is added to the command as its last argument."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    url, process = f"http://127.0.0.1:{port}", subprocess.Popen([*command, str(port)])
    try:
        with httpx.Client(base_url=url, timeout=600, trust_env=False) as http:
            while not _is_ready(http):
                if process.poll() is not None:
                    raise RuntimeError(f"{command} did not start")
                time.sleep(0.05)
            yield Running(url, http, psutil.Process(process.pid))
    finally:
        process.kill()
        process.wait()


def serve_command(*arguments: str) -> list[str]:
    return [*DRIFTLINE, "serve", "--target", "y", "--log-level", "error", *arguments, "--port"]


def _is_ready(http: httpx.Client) -> bool:
    try:
        return http.get("/readyz").is_success
    except httpx.TransportError:
        return False
