"""Two Kafka clients behind the interface in `base`. Only the chosen one is imported."""

from driftline.adapters.kafka.clients.base import Client
from driftline.adapters.settings.kafka import Connection
from driftline.core.errors import SettingError


def choose_client(connection: Connection) -> Client:
    if not connection.bootstrap:
        raise SettingError("--bootstrap is required")
    if connection.client == "kafka-python":
        from driftline.adapters.kafka.clients.kafka_python import KafkaPython

        return KafkaPython(connection)
    try:
        from driftline.adapters.kafka.clients.confluent import Confluent
    except ModuleNotFoundError:
        raise SettingError("--client confluent-kafka needs: pip install confluent-kafka") from None
    return Confluent(connection)
