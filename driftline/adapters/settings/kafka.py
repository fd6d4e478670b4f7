"""The settings of the Kafka commands."""

from driftline.core.settings import Configured


class KafkaSettings(Configured):
    pass
