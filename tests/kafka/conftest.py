import os
from contextlib import ExitStack, closing

import pytest

from infra import broker as local
from tests.kafka import brokers
from tests.kafka.pipeline import Pipeline

CLIENTS = ["kafka-python", "confluent-kafka"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "broker" in item.fixturenames:
            item.add_marker(pytest.mark.kafka)
            item.add_marker(pytest.mark.xdist_group("kafka"))


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """One for the whole session. TEST_BROKER=local passes over Docker."""
    if os.environ.get("TEST_BROKER") != "local" and brokers.docker_answers():
        chosen = brokers.container_broker()
    elif local.available():
        chosen = brokers.local_broker(tmp_path_factory.mktemp("broker"))
    else:
        give_up = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
        give_up(f"the Kafka tests need a Docker engine, or else {local.NEEDS}")
    with chosen as running:
        yield running


@pytest.fixture(scope="session")
def bootstrap(broker):
    return broker.address


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture
def pipeline(bootstrap, client, tmp_path):
    """A pipeline with a name of its own, once for each client."""
    with closing(Pipeline(bootstrap, client, tmp_path)) as pipeline:
        yield pipeline


@pytest.fixture
def pipelines(bootstrap, tmp_path):
    """One pipeline for each client, side by side."""
    with ExitStack() as stack:
        yield [stack.enter_context(closing(Pipeline(bootstrap, c, tmp_path))) for c in CLIENTS]
