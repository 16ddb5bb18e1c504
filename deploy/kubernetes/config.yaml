apiVersion: v1
kind: ConfigMap
metadata:
  name: hyperwatch
data:
  # Keep passwords in the secret "hyperwatch", and name them here as "${env:NAME}".
  hyperwatch.toml: |
    [input]
    feed = "zeek"

    [kafka]
    brokers = "kafka:9092"
    topic = "flows"

    [delivery]
    alertmanagers = ["http://alertmanager:9093"]
