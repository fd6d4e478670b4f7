"""The pipeline on Kafka topics, exactly once. docs/kafka.md explains the design."""
