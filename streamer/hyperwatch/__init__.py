"""Streaming anomaly detection that learns from verdicts."""
