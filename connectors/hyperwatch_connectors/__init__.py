"""Bytes to events and back: Kafka, files and wire formats."""
