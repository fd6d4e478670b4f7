# A broker, the topics, a worker and a demo feed: docker compose up --build
# The dashboard is at http://localhost:8000 (any user name; the password is the token below).
name: driftline

x-driftline: &driftline
  build:
    context: .
    dockerfile: infra/Dockerfile
  cap_drop: [ALL]
  environment: &pipeline
    DRIFTLINE_BOOTSTRAP: broker:19092
    DRIFTLINE_NAME: deliveries

services:
  broker:
    image: apache/kafka:4.1.1
    hostname: broker
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: IN://:19092,OUT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: IN://broker:19092,OUT://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: IN:PLAINTEXT,OUT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: IN
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@broker:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["broker:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:19092", --list]
      interval: 10s
      timeout: 30s
      retries: 12

  topics:
    <<: *driftline
    command: [topics]
    depends_on:
      broker: {condition: service_healthy}

  worker:
    <<: *driftline
    command: [run, --target, late, --time, ordered_at, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *pipeline
      DRIFTLINE_TOKEN: ${DRIFTLINE_TOKEN:-local-demo-token}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["kernels:/var/cache/driftline"]
    restart: on-failure
    stop_grace_period: 30s
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/readyz")
      interval: 5s
      start_period: 3m
    depends_on:
      topics: {condition: service_completed_successfully}

  feed:
    <<: *driftline
    entrypoint: [python, /demo_feed.py]
    command: [--rate, "200"]
    volumes: ["./infra/demo_feed.py:/demo_feed.py:ro"]
    depends_on:
      worker: {condition: service_healthy}

volumes:
  broker:
  kernels:
