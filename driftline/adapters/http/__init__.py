"""`driftline serve`, read-only replicas, and the status pages of a Kafka worker."""
