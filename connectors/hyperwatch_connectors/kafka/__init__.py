"""Kafka through confluent-kafka: clients, topics, reading, group membership and transactions."""
