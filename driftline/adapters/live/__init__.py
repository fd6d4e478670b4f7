"""What the HTTP server and the Kafka worker share: messages, the journal, fits and metrics."""
