"""The edges: files, Kafka, HTTP, reports and the command line."""
