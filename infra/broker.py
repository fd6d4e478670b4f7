"""A one-node Apache Kafka on loopback, for tests and for trying driftline without Docker.

python -m infra.broker start [--port 9092]    # prints the address
python -m infra.broker stop
"""

import argparse
import base64
import hashlib
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
from platformdirs import user_cache_path

POM = Path(__file__).with_name("pom.xml")
CACHE = user_cache_path("driftline") / "kafka"
NEEDS = "Java 17 or newer and Maven (on Debian: apt install default-jre-headless maven)"
START_SECONDS = 240

# One collector thread and the quick compiler alone: the broker shares a small machine.
JVM = ["-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SECURE:SASL_SSL",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
}


class BrokerError(Exception):
    """The broker cannot be fetched or started."""


class LocalBroker:
    """A broker whose data, log and process id are kept in `folder`."""

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        """`settings` go to the broker; with them, `secure_address` offers SASL over TLS."""
        self.folder = folder.resolve()
        spare, controller, secure = free_ports(3)
        self.address = f"127.0.0.1:{port or spare}"
        self.secure_address = f"127.0.0.1:{secure}"
        listeners = f"PLAINTEXT://{self.address},CONTROLLER://127.0.0.1:{controller}"
        if settings:
            listeners += f",SECURE://{self.secure_address}"
        self._settings = {
            **SETTINGS,
            "listeners": listeners,
            "controller.quorum.bootstrap.servers": f"127.0.0.1:{controller}",
            "log.dirs": (self.folder / "data").as_posix(),
            **(settings or {}),
        }
        self._config = self.folder / "server.properties"
        self._log = self.folder / "broker.log"
        self._pid = self.folder / "pid"

    def start(self) -> None:
        """Start, with the data of an earlier start of this object, and wait until it serves."""
        java = ["java", *JVM, "-cp", str(fetch_jars() / "*")]
        if not self._config.exists():
            self._format(java)
        with self._log.open("wb") as log:
            process = subprocess.Popen(
                [*java, "-Dlog4j2.level=INFO", "kafka.Kafka", str(self._config)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._pid.write_text(str(process.pid))
        deadline = time.monotonic() + START_SECONDS
        while b"Kafka Server started" not in self._log.read_bytes():
            if process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise BrokerError(f"the broker did not start; see {self._log}")
            time.sleep(0.2)

    def process(self) -> psutil.Process | None:
        """The running broker. A process that has merely been given its old id does not count."""
        try:
            process = psutil.Process(int(self._pid.read_text()))
            return process if str(self._config) in process.cmdline() else None
        except (FileNotFoundError, psutil.Error):
            return None

    def stop(self) -> None:
        if process := self.process():
            process.kill()
            psutil.wait_procs([process], timeout=10)

    def _format(self, java: list[str]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._config.write_text("".join(f"{k}={v}\n" for k, v in self._settings.items()))
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        options = ["--standalone", f"--cluster-id={cluster}", f"--config={self._config}"]
        _run([*java, "kafka.tools.StorageTool", "format", *options])


@contextmanager
def temporary_broker(settings: Mapping[str, object] | None = None) -> Iterator[LocalBroker]:
    with tempfile.TemporaryDirectory(prefix="driftline-broker-") as folder:
        broker = LocalBroker(Path(folder), settings=settings)
        try:
            broker.start()
            yield broker
        finally:
            broker.stop()


def available() -> bool:
    return bool(shutil.which("java") and (_jars().exists() or shutil.which("mvn")))


def fetch_jars() -> Path:
    """The folder of Kafka's jars, filled by Maven on first use."""
    if not available():
        raise BrokerError(f"the local broker needs {NEEDS}")
    jars = _jars()
    if not jars.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            fetched = Path(scratch) / "jars"
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={fetched}"]
            _run(["mvn", "--quiet", "--batch-mode", "--file", str(POM), *goal])
            if not jars.exists():  # another process may have finished first
                fetched.rename(jars)
    return jars


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in held]


def _jars() -> Path:
    return CACHE / f"jars-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"


def _run(command: list[str]) -> None:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise BrokerError(f"{command[0]} failed:\n{result.stdout}{result.stderr}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Start or stop a local, disposable Kafka broker.")
    parser.add_argument("action", choices=["start", "stop"])
    parser.add_argument("--port", type=int, default=9092, help="0 picks a free one")
    parser.add_argument("--folder", type=Path, default=CACHE, help="where it keeps its files")
    arguments = parser.parse_args()
    broker = LocalBroker(arguments.folder / "local-broker", arguments.port)
    if arguments.action == "start" and broker.process():
        raise BrokerError("the broker is already running")
    broker.stop()
    shutil.rmtree(broker.folder, ignore_errors=True)
    if arguments.action == "start":
        broker.start()
        print(broker.address)


if __name__ == "__main__":
    try:
        main()
    except BrokerError as error:
        sys.exit(f"error: {error}")
