"""The compose file and the manifests, as far as they can be run without their engines."""

import os
import subprocess
import sys

import pytest
import yaml

from driftline.adapters.cli import cli
from driftline.adapters.settings import FIELDS, load_settings
from tests.kafka.pipeline import PATIENCE, ROOT


@pytest.fixture(scope="module")
def services():
    return yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def test_compose_publishes_ports_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert len(ports) == 2
    assert all(port.startswith("127.0.0.1:") for port in ports)


def test_the_manifests_hold_valid_settings_and_probe_the_port_that_is_served():
    config, deployment, *_ = yaml.safe_load_all((ROOT / "infra/kubernetes/worker.yaml").read_text())
    settings = load_settings(FIELDS, {}, config["data"])
    assert len(settings.given) == len(config["data"])
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    assert container["args"][0] in cli.list_commands(None)
    assert container["ports"] == [{"name": "http", "containerPort": settings.port}]


@pytest.mark.parametrize("client", ["kafka-python"])
def test_the_commands_of_the_compose_file_work_together(services, pipeline):
    def run(*arguments):
        address = {f"DRIFTLINE_{name.upper()}": value for name, value in pipeline.address.items()}
        environment = os.environ | address | {"PYTHONPATH": str(ROOT)}
        command = [sys.executable, *arguments]
        subprocess.run(command, cwd=ROOT, env=environment, check=True, timeout=2 * PATIENCE)

    driftline = "-m", "tests.kafka.launcher", "{}"
    run(*driftline, *services["topics"]["command"])
    run("infra/demo_feed.py", *services["feed"]["command"], "--rows=600")
    run(*driftline, *services["worker"]["command"], "--host=127.0.0.1", "--port=0", "--stop-at-end")
    assert len(pipeline.read("predictions")) == pipeline.loop().status().labels == 600
    assert pipeline.read("dead-letters") == []
