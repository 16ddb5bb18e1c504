# For the Compose stack, where alerts are only shown. Give the receiver your mail, chat or pager.
route:
  receiver: nobody
  group_by: [alertname, topic, entity]
  group_wait: 30s
  group_interval: 5m  # Keep it under delivery.hold_seconds.

receivers:
  - name: nobody
