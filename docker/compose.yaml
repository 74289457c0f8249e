# From this machine, Kafka is at localhost:29092, the registry at localhost:8081 and the metrics at localhost:8080.
# The proxy is at localhost:8082, and its metrics at localhost:8083.
name: reschema

services:
  kafka:
    image: confluentinc/cp-kafka:8.1.0
    ports: ["127.0.0.1:29092:29092"]
    environment:
      CLUSTER_ID: cmVzY2hlbWEtY29tcG9zZQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:9092,CONTROLLER://:9093,OUTSIDE://:29092
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,OUTSIDE://localhost:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,OUTSIDE:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, kafka-topics, --bootstrap-server, "kafka:9092", --list]
      interval: 5s
      retries: 30

  registry:
    image: confluentinc/cp-schema-registry:8.1.0
    ports: ["127.0.0.1:8081:8081"]
    depends_on:
      kafka: { condition: service_healthy }
    environment:
      SCHEMA_REGISTRY_HOST_NAME: registry
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: kafka:9092
    healthcheck:
      test: [CMD, bash, -c, "echo > /dev/tcp/registry/8081"]
      interval: 5s
      retries: 30

  reschema:
    build: { context: .., dockerfile: docker/Dockerfile }
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./job.properties:/etc/reschema/job.properties:ro"]
    depends_on:
      registry: { condition: service_healthy }
    restart: on-failure
    stop_grace_period: 30s

  proxy:
    build: { context: .., dockerfile: docker/Dockerfile }
    command: [proxy, -c, /etc/reschema/job.properties]
    ports: ["127.0.0.1:8082:8082", "127.0.0.1:8083:8080"]
    volumes: ["./proxy.properties:/etc/reschema/job.properties:ro"]
    depends_on:
      registry: { condition: service_healthy }
    restart: on-failure
    stop_grace_period: 30s
