"""The real broker of the tests: a container where a Docker engine answers, else a local one."""

import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from infra import broker as local

IMAGE = "apache/kafka:4.1.1"
USER, PASSWORD = "tester", "correct-horse-battery"


def docker_answers():
    sockets = [Path("/var/run/docker.sock"), Path.home() / ".docker/run/docker.sock"]
    if not (os.environ.get("DOCKER_HOST") or any(path.exists() for path in sockets)):
        return False
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return False


class ContainerBroker:
    """On a fixed port, so that it is found again after a restart."""

    certificate = None

    def __init__(self):
        from testcontainers.core.container import DockerContainer

        (port,) = local.free_ports(1)
        self.address = f"127.0.0.1:{port}"
        settings = local.SETTINGS | {
            "listeners": "PLAINTEXT://:19092,OUTSIDE://:9092,CONTROLLER://:9093",
            "advertised.listeners": f"PLAINTEXT://localhost:19092,OUTSIDE://{self.address}",
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT"
            ),
            "controller.quorum.voters": "1@localhost:9093",
        }
        self.container = DockerContainer(IMAGE).with_bind_ports(9092, port)
        for name, value in settings.items():
            self.container.with_env(f"KAFKA_{name.replace('.', '_').upper()}", str(value))
        self._starts = 0

    def stop(self):
        self.container.get_wrapped_container().stop(timeout=0)

    def start(self):
        self.container.get_wrapped_container().start()
        self.wait_until_started()

    def wait_until_started(self):
        self._starts += 1
        deadline = time.monotonic() + local.START_SECONDS
        while b"".join(self.container.get_logs()).count(b"Kafka Server started") < self._starts:
            assert time.monotonic() < deadline, "the container's broker did not start"
            time.sleep(0.5)


@contextmanager
def container_broker():
    broker = ContainerBroker()
    with broker.container:
        broker.wait_until_started()
        yield broker


@contextmanager
def local_broker(folder):
    """With a second listener that demands TLS and a password."""
    store, certificate = folder / "broker.p12", folder / "broker.pem"
    keytool = ["keytool", "-keystore", store, "-storepass", "changeit", "-alias", "broker"]
    subject = ["-keyalg", "EC", "-dname", "CN=127.0.0.1", "-ext", "san=ip:127.0.0.1"]
    for action in (["-genkeypair", *subject], ["-exportcert", "-rfc", "-file", certificate]):
        subprocess.run([*keytool, *action], check=True, capture_output=True)
    login = "org.apache.kafka.common.security.plain.PlainLoginModule"
    account = f'user_{USER}="{PASSWORD}"'
    settings = {
        "ssl.keystore.type": "PKCS12",
        "ssl.keystore.location": store.as_posix(),
        "ssl.keystore.password": "changeit",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.secure.plain.sasl.jaas.config": f"{login} required {account};",
    }
    with local.temporary_broker(settings) as broker:
        broker.certificate = certificate
        yield broker
